"""The processes of a test run take turns at a kernel: one compiles it, and the others load its code.

Otherwise four ranks and the workers beside them would each compile the same kernels on the same few cores.
"""

import fcntl
import zlib
from contextlib import suppress

from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher


def compile_in_turns(path):
    """Each kernel has one byte of this file as its lock, which ends with the process that holds it."""
    compile_now, locks = Dispatcher.compile, path.open("a")

    def compile_in_turn(self, signature):
        code = self.py_func.__code__
        byte = zlib.crc32(f"{code.co_filename}:{code.co_firstlineno}".encode())

        def lock(operation):
            with suppress(OSError):  # no locks here, or a deadlock refused: it costs a compilation
                fcntl.lockf(locks, operation, 1, byte)

        with global_compiler_lock:
            lock(fcntl.LOCK_EX)
            try:
                return compile_now(self, signature)
            finally:
                lock(fcntl.LOCK_UN)

    Dispatcher.compile = compile_in_turn
