"""Binary streams of any length, whose start is never mistaken for the whole."""

import errno
import io
from collections.abc import Iterator
from typing import Any, BinaryIO

from biokey.errors import InvalidArgument


def read_blocks(source: BinaryIO, size: int) -> Iterator[bytes]:
    """Every byte of `source`, at most `size` at a time. No block is empty."""
    if not hasattr(source, "read") or isinstance(source, io.TextIOBase):
        raise InvalidArgument(
            f"expected a file opened in binary mode or an io.BytesIO, not {type(source).__name__}"
        )
    while (block := source.read(size)) != b"":
        if block is None:
            raise BlockingIOError(errno.EAGAIN, "the input is non-blocking, and has more to come")
        yield block


class Relay:
    """What pyrage reads from and writes to. On exit, it raises the first failure of either.

    pyrage drops an error in its last write, so a full disk would otherwise pass for success.
    """

    def __init__(self, blocks: Iterator[bytes], target: BinaryIO) -> None:
        self._blocks, self._target = blocks, target
        self._block = io.BytesIO()
        self.failure: BaseException | None = None

    def read(self, size: int) -> bytes:
        if part := self._block.read(size):
            return part
        try:
            self._block = io.BytesIO(next(self._blocks, b""))
        except BaseException as error:
            self.failure = self.failure or error
            raise
        return self._block.read(size)

    def write(self, data: bytes) -> int:
        try:
            written: int | None = self._target.write(data)
            if written is None:
                raise BlockingIOError(errno.EAGAIN, "the output is non-blocking, and is full")
        except BaseException as error:
            self.failure = self.failure or error
            raise
        return written

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        if self.failure:
            raise self.failure from None
