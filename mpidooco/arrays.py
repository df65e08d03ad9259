"""What all numerical code shares: the array type, the state container and the kernel decorator."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar

import llvmlite.binding
import numba
import numpy as np
from numpy.typing import NDArray

from mpidooco.kernel_cache import KernelCache

Array = NDArray[Any]
Made = TypeVar("Made")
Function = TypeVar("Function", bound=Callable[..., Any])


class State(SimpleNamespace):
    """Everything that resuming needs, and nothing else.

    A value is one of:

    - an array whose first axis is the learners hosted here;
    - a number, string or ``None`` that is the same for all learners, such as a clock;
    - a list, or another ``State``, of such values.

    In a ``State`` with ``padded=True``, the arrays' second axes may differ from rank to rank: zeros fill up.

    So a checkpoint can deal the learners to another number of ranks without knowing the algorithm.
    """


# A loop runs vectorised only if its arrays do not overlap. With these two on, LLVM's test for that also fails
# for arrays that merely lie close, so the order of a sum, and a run's last bits, would depend on addresses.
for _option in ("-hoist-runtime-checks=false", "-enable-epilogue-vectorization=false"):
    llvmlite.binding.set_option("", _option)

_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}, "no_cfunc_wrapper": True}


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function with numba on first use, cached on disk wherever a folder is writable.

    Sums may be reordered, so that loops vectorise, but NaN and infinity keep their meaning.
    It is compiled again when a file in or below its folder changes, so it may call only kernels from there.
    """
    compiled = numba.njit(**_OPTIONS, **options)(function)
    if not numba.config.DISABLE_JIT:
        compiled._cache = KernelCache(function)
    return compiled


def lean_kernel(function: Function) -> Function:
    """A :func:`kernel` that creates no array and so need not count references: a fifth faster at small d."""
    return kernel(function, _nrt=False)


def parallel_kernel(function: Function) -> Function:
    """A :func:`lean_kernel` that runs for so long that other threads are let run beside it."""
    return kernel(function, _nrt=False, nogil=True)


def subkernel(function: Function) -> Function:
    """A part of a :func:`lean_kernel`. It is compiled into its callers and not by itself, which is sooner."""
    return numba.njit(**_OPTIONS, _nrt=False, inline="always")(function)


_entry_points: dict[tuple[Any, ...], Callable[..., Any]] = {}


def bind(function: Any, fixed: tuple[Any, ...], like: tuple[Any, ...]) -> Callable[..., Any]:
    """A kernel with its first arguments fixed, called without numba's dispatch on types, which costs 0.2 µs.

    Nothing checks the other arguments: an array must have the dtype, axes and layout of its ``like``.
    """
    if numba.config.DISABLE_JIT:
        return partial(function, *fixed)
    arguments = fixed + like
    key = (
        function,
        *((a.dtype, a.ndim, a.flags.num) if isinstance(a, np.ndarray) else type(a) for a in arguments),
    )
    if key not in _entry_points:
        _entry_points[key] = function.compile(tuple(map(numba.typeof, arguments)))
    return partial(_entry_points[key], *fixed)


def per_state(make: Callable[[State], Made], *floats: str, **dtypes: Any) -> Callable[[State], Made]:
    """``make(state)``, remembered until the state is replaced or one of the named arrays is rebound.

    It is the safe place for :func:`bind`, views and a ``Message``. Name every array that they touch: float64
    ones by position, others with their dtype. An array that is new is first replaced by a C-contiguous copy,
    so kernels get the layout that they expect and write to nothing that the array's author still holds.
    """
    dtypes = dict.fromkeys(floats, float) | dtypes
    held: list[tuple[str, Any]] = [(name, None) for name in dtypes]
    owner: Any = None
    made: Any = None

    def current(state: State) -> Made:
        nonlocal held, owner, made
        values = state.__dict__
        if state is owner:
            for name, array in held:
                if values[name] is not array:
                    break
            else:
                return made
        for name, array in held:
            if values[name] is not array:
                values[name] = np.array(values[name], dtypes[name], order="C")
        made, owner, held = make(state), state, [(name, values[name]) for name in dtypes]
        return made

    return current
