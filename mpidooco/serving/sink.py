"""Where the predictions go. It only appends, and never waits for a reader."""

import errno
import os
import select
import stat

from mpidooco.errors import InputError, RunError


class Sink:
    def __init__(self, path: str) -> None:
        self.path, self.fd, self.is_file = path, -1, False
        self.unwritten = bytearray()
        #: How many of the coming lines an earlier job has written already.
        self.repeats = 0
        self._ready = select.poll()
        try:
            self._open()
            if self.is_file and (size := os.fstat(self.fd).st_size):
                with open(path, "rb") as file:
                    if not b'{"id":'.startswith(file.read(6)):
                        raise InputError(
                            f"{path} exists, and does not hold predictions: choose another --output"
                        )
                    file.seek(size - 1)
                    self._torn = file.read(1) != b"\n"
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None

    def _open(self) -> None:
        flags, self._torn = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK, False
        try:
            self.fd = os.dup(1) if self.path == "-" else os.open(self.path, flags, 0o666)
        except OSError as error:
            if error.errno != errno.ENXIO:  # a named pipe that has no reader yet
                raise
            return
        self.is_file = stat.S_ISREG(os.fstat(self.fd).st_mode) and self.path != "-"
        self._ready.register(self.fd, select.POLLOUT)

    def add(self, line: bytes) -> None:
        if self.repeats:
            self.repeats -= 1
        else:
            self.unwritten += line + b"\n"

    def flush(self) -> None:
        """Whole lines at a time, so that learners can share a pipe."""
        try:
            if self.fd < 0:
                self._open()
            if self._torn:
                self.unwritten[:0], self._torn = b"\n", False
            while self.unwritten and self.fd >= 0 and (self.is_file or self._ready.poll(0)):
                end = self.unwritten.rfind(b"\n", 0, select.PIPE_BUF) + 1 or select.PIPE_BUF
                del self.unwritten[: os.write(self.fd, self.unwritten[:end])]
        except BlockingIOError:
            return
        except OSError as error:
            if error.errno != errno.EPIPE or self.path == "-" or self.path.startswith(("/dev/", "/proc/")):
                raise RunError(f"cannot write the predictions to {self.path}: {error.strerror}") from None
            self.close()  # a named pipe may get another reader

    def place(self) -> int:
        """What :meth:`skip_repeats` needs. All before it is on the disk."""
        if not self.is_file:
            return 0
        os.fsync(self.fd)
        return os.fstat(self.fd).st_size

    def skip_repeats(self, place: int) -> None:
        """The input is read again from a checkpoint, so do not repeat the lines written since then."""
        if self.is_file:
            with open(self.path, "rb") as file:
                file.seek(place)
                self.repeats += sum(line.endswith(b"}\n") for line in file)

    def close(self) -> None:
        if self.fd >= 0:
            self._ready.unregister(self.fd)
            os.close(self.fd)
        self.fd = -1
