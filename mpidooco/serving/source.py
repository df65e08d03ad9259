"""Lines from a pipe, or from a file that may grow, be replaced, or have been read before. No call waits."""

import os
import stat
import zlib
from collections import deque

from mpidooco.errors import InputError

MAX_LINE = 2**20  # bytes
_CHUNK = 2**16
_MARK = 256  # a file is known again by so many bytes at its start, and before the place reached


class Source:
    """``offset`` and ``number`` are those of the last line taken. A line past the limit is taken as None."""

    def __init__(self, path: str, follow: bool) -> None:
        self.path, self.follow, self.ended = path, follow, False
        self.lines: deque[tuple[bytes | None, int]] = deque()
        self._open()

    def _open(self) -> None:
        try:
            keeps = self.follow and self.path != "-" and stat.S_ISFIFO(os.stat(self.path).st_mode)
            mode = os.O_RDWR if keeps else os.O_RDONLY  # as a writer too, it outlasts the others
            self.fd = os.dup(0) if self.path == "-" else os.open(self.path, mode | os.O_NONBLOCK)
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None
        kind = os.fstat(self.fd).st_mode
        if stat.S_ISDIR(kind):
            raise InputError(f"cannot read {self.path}: it is a folder")
        #: A file is polled and can be read again. Anything else is waited for by its descriptor.
        self.is_file = stat.S_ISREG(kind) and self.path != "-"
        self.offset = self.number = self._dropped = 0
        self._partial, self._start = b"", b""

    def take(self) -> bytes | None:
        line, size = self.lines.popleft()
        self.offset, self.number = self.offset + size, self.number + 1
        return line

    def fill(self) -> bool:
        """Read once, when all lines are taken and a pipe is ready. Returns whether anything came."""
        if self.is_file and self.follow and self._rewritten():
            return self._begin_again()
        try:
            data = os.read(self.fd, _CHUNK)
        except BlockingIOError:
            return False
        if data:
            self._start += data[: _MARK - len(self._start)]
            *whole, self._partial = (self._partial + data).split(b"\n")
            for line in whole:
                self._add(line, 1)
            if len(self._partial) > MAX_LINE:
                self._partial, self._dropped = b"", self._dropped + len(self._partial)
            return True
        if self.is_file and self.follow and not self._replaced():
            return False
        if self._partial or self._dropped:
            self._add(self._partial, 0)
            self._partial = b""
            return True
        if self.is_file and self.follow:
            return self._begin_again()
        self.ended = True
        return False

    def place(self) -> list[int]:
        """What :meth:`seek` needs."""
        return [self.offset, self.number, self._mark(self.offset)] if self.is_file else []

    def seek(self, place: list[int]) -> bool:
        """Go on from an earlier place, if this is still the file that it was in. Returns whether."""
        if not (place and self.is_file and self._mark(place[0]) == place[2]):
            return False
        self.offset, self.number = os.lseek(self.fd, place[0], os.SEEK_SET), place[1]
        self._start = os.pread(self.fd, min(_MARK, self.offset), 0)
        return True

    def close(self) -> None:
        os.close(self.fd)

    def _add(self, line: bytes, end: int) -> None:
        size, self._dropped = self._dropped + len(line), 0
        self.lines.append((line if size <= MAX_LINE else None, size + end))

    def _mark(self, offset: int) -> int:
        size = min(_MARK, offset)
        return zlib.crc32(os.pread(self.fd, size, 0) + os.pread(self.fd, size, offset - size))

    def _rewritten(self) -> bool:
        shorter = os.fstat(self.fd).st_size < self.offset
        return shorter or os.pread(self.fd, len(self._start), 0) != self._start

    def _replaced(self) -> bool:
        """Whether the name has passed to a new file, in which the writer has begun."""
        try:
            named = os.stat(self.path)
        except OSError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, os.fstat(self.fd))

    def _begin_again(self) -> bool:
        self.close()
        self._open()
        return True
