"""The one way in and the one way out for every command's data. "-" is a standard stream.

Input is read whole, or the command fails. Output goes to a private file that appears only once it
is whole. It replaces nothing without --force, and never a file that could not be made again.
"""

import codecs
import io
import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import groupby
from typing import Any, BinaryIO, cast

import click
from mnemonic import Mnemonic

from biokey import files
from biokey.cli import pipes, terminal
from biokey.errors import InvalidArgument
from biokey.keystore import places

STANDARD_INPUT = ("-", "/dev/stdin")
MAX_PASSPHRASE = 4096  # Bytes.

# How the files that keys depend on begin, in every version of their formats.
_IRREPLACEABLE = {
    b"biokey-keystore": "a keystore",
    b"biokey-device-secret": "a device secret",
    b"biokey-helper": "helper data",
    b"biokey-profile": "a profile, which keys may depend on",
    b"biokey-guard certificate": "a guard's certificate",
    b"sqlite format 3": "a database, which may be a guard's",
}
# So many words of the BIP-39 list in a row are a phrase: a wallet's, or the recovery phrase.
_PHRASE_LENGTHS = (12, 15, 18, 21, 24, 27)
# Bytes enough to recognize any of these files.
_FILE_START = 4096

# All that a terminal could obey, which is every control code but the tab and the line break.
_CONTROL_CODE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


# Input


def describe(path: str) -> str:
    return "standard input" if path == "-" else repr(os.path.basename(path))


def protect(path: str, what: str = "both the input and the output") -> None:
    """Keep this command's output from replacing a file, or any file in a folder."""
    _notes().setdefault("protected", {})[path] = what
    _refuse_standard_output(_in_use)


def open_input(path: str, *, buffered: bool = True) -> AbstractContextManager[BinaryIO]:
    """Only an input that is not `buffered` can be left to a thread that may never finish."""
    protect(path)
    if path in STANDARD_INPUT:
        if "standard input" in _notes():
            raise InvalidArgument("standard input can give only one thing: put the other in a file")
        _notes()["standard input"] = "taken"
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
    sys.stdout.write((terminal.printable(text) if sys.stdout.isatty() else text) + end)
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
        check_output(path, force=force)
        with files.private_output(path, replace=force) as target:
            yield target
            check_output(path, force=force)  # The command may have read more files since.
    elif sys.stdout.isatty():
        screen = _TextOnly()
        yield cast(BinaryIO, screen)
        screen.finish()
    else:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()


def check_output(path: str, *, force: bool = False) -> None:
    """Refuse now what `open_output` would refuse after the work, or after the handwriting."""
    if path == "-":
        return
    if what := _precious(path):
        exists = "already exists, and " if os.path.exists(path) else ""
        raise InvalidArgument(f"{path!r} {exists}is {what}: the output needs a file of its own")
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
        raise InvalidArgument(f"cannot write {path!r}: it is not a regular file")
    if not os.path.isdir(folder):
        raise InvalidArgument(f"cannot write {path!r}: its folder does not exist")
    if not os.access(folder, os.W_OK):
        raise InvalidArgument(f"cannot write {path!r}: name a file in a writable folder")
    if os.path.lexists(path) and not force:
        context = click.get_current_context(silent=True)
        hint = "--force replaces it" if context and "force" in context.params else "name a new file"
        raise InvalidArgument(f"{path!r} already exists, and is left as it is: {hint}")


def check_standard_output() -> None:
    """Refuse to add to a keystore or a device secret. `protect` does as much for inputs."""
    _refuse_standard_output(lambda _: _recognized(f"/dev/fd/{sys.stdout.fileno()}", phrases=False))


def _refuse_standard_output(what_it_is: Callable[[os.stat_result], str | None]) -> None:
    """`biokey encrypt z >> z`, for example, would never reach the end of its input."""
    status = _status("-", sys.stdout)
    if status and stat.S_ISREG(status.st_mode) and (what := what_it_is(status)):
        raise InvalidArgument(f"standard output goes to a file that is {what}: name another")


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


# Files that no output replaces


def _notes() -> dict[str, Any]:
    """What the running command has done with its files."""
    context = click.get_current_context(silent=True)
    notes: dict[str, Any] = context.meta.setdefault(__name__, {}) if context else {}
    return notes


def _protected() -> dict[str, str]:
    return {
        places.device_folder(): "in the device secrets' folder",
        **_notes().get("protected", {}),
    }


def _precious(path: str) -> str | None:
    """What a file is, if it is something that no output may replace."""
    real, status = os.path.realpath(path), _status(path)
    for other, what in _protected().items():
        other = os.path.realpath(other)
        # An earlier report in a corpus's folder is not a part of the corpus.
        inside = real.startswith(os.path.join(other, "")) and not real.endswith(".html")
        if real == other or (status and inside):
            return what
    if status and stat.S_ISREG(status.st_mode):
        return _in_use(status) or _recognized(path)
    return None


def _in_use(status: os.stat_result) -> str | None:
    """Find a protected file under any of its names."""
    for path, what in _protected().items():
        if (other := _status(path, sys.stdin)) and os.path.samestat(status, other):
            return what
    return None


def _status(path: str, standard: Any = None) -> os.stat_result | None:
    with suppress(OSError, ValueError):
        return os.fstat(standard.fileno()) if path == "-" and standard else os.stat(path)
    return None


def _recognized(path: str, *, phrases: bool = True) -> str | None:
    """Know a keystore, a device secret or a phrase by its content, wherever it is kept."""
    start = b""
    with suppress(OSError), open(path, "rb") as file:
        start = file.read(_FILE_START)
    for magic, what in _IRREPLACEABLE.items():
        if start.removeprefix(codecs.BOM_UTF8).lstrip().lower().startswith(magic):
            return what
    if phrases:
        listed = set(Mnemonic("english").wordlist)
        words = re.findall("[a-z]+", start.replace(b"\0", b"").decode("latin-1").lower())
        runs = [list(run) for in_list, run in groupby(words, listed.__contains__) if in_list]
        for run in runs:
            # A title's words may lengthen the run. A long run of few words is only repeated text.
            if len(run) in _PHRASE_LENGTHS or len(set(run)) >= min(_PHRASE_LENGTHS):
                return "a recovery phrase or a wallet's phrase"
    return None
