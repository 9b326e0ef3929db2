"""Standard streams that pass on every byte, or fail, however the process was started.

Python's own do not. On a non-blocking pipe, "nothing yet" reads like the end of the input. With
PYTHONUNBUFFERED set, a write that the system took only in part counts as done.
"""

import errno
import io
import os
import select
import sys
from typing import Any

# The age library asks for little at a time, and each system call counts in a large file.
BUFFER = 2**17
# Bytes in a typed or pasted line, with its break. Linux's terminals drop the rest unannounced.
TERMINAL_LINE = 4096


class WholeStream(io.RawIOBase):
    """One of the process's file descriptors. It waits where the system says "try again"."""

    def __init__(self, descriptor: int, name: str, *, is_open: bool = True) -> None:
        self.name = name
        self._descriptor, self._is_open = descriptor, is_open
        self._finished = False

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def readable(self) -> bool:
        return self._descriptor == 0

    def writable(self) -> bool:
        return self._descriptor != 0

    def readinto(self, buffer: Any) -> int:
        self._require_open()
        while not self._finished:
            try:
                data = os.read(self._descriptor, len(buffer))
            except BlockingIOError:
                select.select([self._descriptor], [], [])
            else:
                if len(data) >= TERMINAL_LINE and self.isatty():
                    cause = "the terminal cuts a line as long as this: put the input in a file"
                    raise OSError(errno.EMSGSIZE, cause, self.name)
                # A terminal reports its end only once, and then waits for more typing.
                self._finished = len(buffer) > 0 and not data
                buffer[: len(data)] = data
                return len(data)
        return 0

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        size = len(left)
        while left:
            self._require_open()
            try:
                left = left[os.write(self._descriptor, left) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except OSError as error:
                error.filename = self.name
                raise
        return size

    def _require_open(self) -> None:
        if not self._is_open:
            raise OSError(errno.EBADF, "it is closed", self.name)


def mend_standard_streams() -> None:
    """Put whole streams in place of Python's own. Those that a caller has put there stay."""
    names = {"stdin": "standard input", "stdout": "standard output", "stderr": "standard error"}
    for descriptor, (attribute, name) in enumerate(names.items()):
        stream = getattr(sys, attribute)
        if stream is not getattr(sys, f"__{attribute}__"):
            continue
        if stream is None:
            os.open(os.devnull, os.O_RDWR)  # Or the next file opened would take the free number.
        elif sys.platform == "win32" and stream.isatty():
            continue  # The Windows console takes text, not bytes.
        else:
            stream.flush()
        # Without standard error, messages are dropped and the exit status still tells.
        whole: Any = WholeStream(descriptor, name, is_open=bool(stream) or attribute == "stderr")
        if attribute == "stdin":
            whole = io.BufferedReader(whole, BUFFER)
        encoding = stream.encoding if stream else "utf-8"
        mended = io.TextIOWrapper(whole, encoding, "backslashreplace", write_through=True)
        setattr(sys, attribute, mended)
