"""Text from users' files, and names as people vary them."""

import codecs
import io
import os
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from mpidooco.errors import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_CHUNK = 2**18


def fold(text: str) -> str:
    """A name or a label, without what people vary: letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def name_words(name: str) -> list[str]:
    """The words of a column's name, whether it is spelled user_id, User ID or userId."""
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def category_key(text: str) -> str:
    """What two spellings of one category share. The single letters a and A stay apart."""
    text = text.strip()
    return fold(text) if len(text) > 1 else text


@contextmanager
def reading_errors(path: Path) -> Iterator[None]:
    """Name the file when it turns out to be unreadable, cut short or damaged."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each decompressor has a class of its own
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def open_text(path: Path, only_utf8: bool = False) -> Iterator[IO[str]]:
    """A text file, compressed or not, with any line ends. Bytes that its encoding lacks become escapes."""
    from xopen import xopen

    with reading_errors(path), ExitStack() as stack:
        file: Any = stack.enter_context(open(os.open(path, os.O_RDONLY), "rb"))  # no name: content decides
        if file.peek(4)[:4] == b"PK\3\4":
            archive = stack.enter_context(zipfile.ZipFile(file))
            file = stack.enter_context(archive.open(_only_member(path, archive)))
        file = stack.enter_context(xopen(file, "rb", threads=0))
        file = file if only_utf8 else _AsUtf8(file)
        yield stack.enter_context(io.TextIOWrapper(file, encoding="utf-8-sig", errors="backslashreplace"))


def _only_member(path: Path, archive: zipfile.ZipFile) -> str:
    names = [name for name in archive.namelist() if not (name.endswith("/") or "/." in f"/{name}")]
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names):,} files ({', '.join(names[:6])}): unpack it, and choose")
    return names[0]


class _AsUtf8(io.BufferedIOBase):
    """A file in UTF-8. All encodings share ASCII, so chardet is asked at the first chunk that is not."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._decoder: codecs.IncrementalDecoder | None = None

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        chunk = self._file.read(_CHUNK)
        if self._decoder is None:
            if chunk.isascii():
                return chunk
            import chardet

            chunk += self._file.read(1024)  # the only such character may straddle the end
            found = chardet.detect(chunk, include_encodings=_ENCODINGS, max_bytes=len(chunk))
            self._decoder = codecs.getincrementaldecoder(found["encoding"] or "utf-8")("backslashreplace")
        return self._decoder.decode(chunk, final=len(chunk) < _CHUNK).encode()
