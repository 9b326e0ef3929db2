"""Files named on the command line, where "-" is standard input or output."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import BinaryIO

from biokey import files
from biokey.cli.common import decode_text
from biokey.errors import InvalidArgument


def open_input(path: str) -> AbstractContextManager[BinaryIO]:
    # The age library asks for little at a time, and each system call counts in a large file.
    return nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb", buffering=2**17)


def read_input(path: str, limit: int, what: str) -> bytes:
    with open_input(path) as source:
        data = source.read(limit + 1)
    if len(data) > limit:
        raise InvalidArgument(f"{describe(path)} is too large: {what} has at most {limit:,} bytes")
    return data


def read_text(path: str, limit: int, what: str) -> str:
    return decode_text(read_input(path, limit, what), describe(path))


@contextmanager
def open_output(path: str, *, replace: bool = False, source: str = "-") -> Iterator[BinaryIO]:
    """A file is private, appears only once it is whole, and never takes the place of `source`."""
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()  # A full disk must show in the exit status.
        return
    if source != "-" and os.path.exists(path) and os.path.samefile(path, source):
        raise InvalidArgument(f"{path!r} is both the input and the output")
    with files.private_output(path, replace=replace) as target:
        yield target


def describe(path: str) -> str:
    return "standard input" if path == "-" else repr(os.path.basename(path))
