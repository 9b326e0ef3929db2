"""The one way in and the one way out for every command's data. "-" is a standard stream.

Input is read whole, or the command fails. Output goes to a private file that appears only once it
is whole. It replaces nothing without --force, and never a file that could not be made again.
"""

import codecs
import io
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, BinaryIO, cast

from biokey import files
from biokey.cli import pipes, protection, terminal
from biokey.errors import InvalidArgument

STANDARD_INPUT = ("-", "/dev/stdin")
MAX_PASSPHRASE = 4096  # Bytes.


# All that a terminal could obey, which is every control code but the tab and the line break.
_CONTROL_CODE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


# Input


def describe(path: str) -> str:
    return "standard input" if path == "-" else repr(os.path.basename(path))


def open_input(path: str, *, buffered: bool = True) -> AbstractContextManager[BinaryIO]:
    """Only an input that is not `buffered` can be left to a thread that may never finish."""
    protection.protect(path)
    if path in STANDARD_INPUT:
        if "standard input" in protection.command_notes():
            raise InvalidArgument("standard input can give only one thing: put the other in a file")
        protection.command_notes()["standard input"] = "taken"
        source = sys.stdin.buffer
        return nullcontext(source if buffered else getattr(source, "raw", source))
    return open(path, "rb", buffering=pipes.BUFFER if buffered else 0)


def read_input(path: str, limit: int, what: str) -> bytes:
    with open_input(path) as source:
        data = source.read(limit + 1)
    if len(data) > limit:
        raise InvalidArgument(f"{describe(path)} is too large: {what} has at most {limit:,} bytes")
    return data


def read_text(path: str, limit: int, what: str) -> str:
    return decode_text(read_input(path, limit, what), describe(path))


def read_secret(path: str | None, prompt: str, limit: int, what: str) -> bytes:
    """From a file, or else from standard input. A terminal is prompted, and shows nothing."""
    if path in (None, "-") and sys.stdin.isatty():
        return terminal.ask_bytes(prompt, limit)
    return read_input(path or "-", limit, what)


def read_passphrase(path: str) -> str:
    """A file's one line, without its line break."""
    text = read_text(path, MAX_PASSPHRASE, "a passphrase").strip("\r\n")
    if "\n" in text:
        raise InvalidArgument(f"{path} has several lines, and a passphrase is one")
    return text


def decode_text(data: bytes, what: str) -> str:
    """Text as editors save it: UTF-8, or UTF-16 behind its byte order mark."""
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidArgument(f"{what} is not UTF-8 text") from None


# Output


def echo(text: str, end: str = "\n") -> None:
    """Print a result, on standard output."""
    sys.stdout.write((terminal.printable_lines(text) if sys.stdout.isatty() else text) + end)
    sys.stdout.flush()


def echo_json(results: object) -> None:
    echo(json.dumps(results, indent=2, allow_nan=False))


def write_output(path: str | None, data: bytes | str, *, force: bool = False) -> None:
    with open_output(path, force=force) as target:
        target.write(data.encode() if isinstance(data, str) else data)


@contextmanager
def open_output(path: str | None, *, force: bool = False) -> Iterator[BinaryIO]:
    """A file that appears if the block ends well, or standard output for None and "-"."""
    if path is not None and path != "-":
        protection.check_output(path, force=force)
        with files.private_output(path, replace=force) as target:
            yield target
            protection.check_output(
                path, force=force
            )  # The command may have read more files since.
    elif sys.stdout.isatty():
        screen = _TextOnly()
        yield cast(BinaryIO, screen)
        screen.finish()
    else:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()


class _TextOnly(io.RawIOBase):
    """The terminal, for data that anyone may have sent. Its control codes must not be obeyed."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._held = ""  # A carriage return, until the next character shows if it ends a line.
        self._line_open = False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._show(bytes(data), final=False)
        return len(data)

    def finish(self) -> None:
        self._show(b"", final=True)
        if self._line_open:  # The shell's prompt would overwrite it.
            echo("")

    def _show(self, data: bytes, *, final: bool) -> None:
        refusal = InvalidArgument("the output is not plain text: name a file for it with -o")
        try:
            text = self._held + self._decoder.decode(data, final)
        except UnicodeDecodeError:
            raise refusal from None
        self._held = "\r" if text.endswith("\r") and not final else ""
        text = text.removesuffix(self._held).replace("\r\n", "\n")
        if _CONTROL_CODE.search(text):
            raise refusal
        if text:
            self._line_open = not text.endswith("\n")
            sys.stdout.write(text)
            sys.stdout.flush()
