"""numba's cache of compiled code, made safe for many processes on a shared file system.

numba lists a function's files in an index, and numbers them without a lock, so two processes can point an
entry at the other's code. Here there is no index: a file's name follows from the argument types and the CPU,
and it says which source it was compiled from. Whoever writes a file therefore writes the same code.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.runtime import rtsys


class KernelCache:
    """It looks for its folder on first use, because a command calls few of the kernels that it imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _opened(self) -> Any:
        try:
            return _Cache(self._function)
        except RuntimeError:  # neither the installation nor the home folder is writable
            return NullCache()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opened, name)


class _Cache(FunctionCache):
    """A cache that cannot be read or written costs a compilation, and never the run."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(
            self.cache_path, self._impl.filename_base, sources(Path(function.__code__.co_filename).parent)
        )

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba would first load its whole compiler, but compiled code needs only the runtime."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk, or a quota
            super().save_overload(sig, data)


@cache
def sources(folder: Path) -> str:
    """A digest of the code that a kernel of this folder may call. numba would look at its own file alone."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folder.rglob("*.py"))))).hexdigest()


class _Files(IndexDataCacheFile):
    def __init__(self, folder: str, function: str, source: Any) -> None:
        super().__init__(folder, function, source)
        self.function, self.origin = function, (numba.__version__, source)

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), (self.origin, key, data))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # a file that is missing, cut short, or from another numba
            origin, saved, data = self._load_data(self._name(key))
            return data if (origin, saved) == (self.origin, key) else None

    def _name(self, key: Any) -> str:
        types, cpu, _ = key
        return f"{self.function}.{hashlib.sha256(repr((types, cpu)).encode()).hexdigest()[:16]}.nbc"
