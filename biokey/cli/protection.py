"""The files that no command's output may replace: its own inputs, and all that keys depend on.

A file is known by its path, by its identity under any other name, and by how it begins.
"""

import codecs
import os
import re
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from typing import Any

import click
from mnemonic import Mnemonic

from biokey.errors import InvalidArgument
from biokey.keystore import places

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


def command_notes() -> dict[str, Any]:
    """What the running command has done with its files."""
    context = click.get_current_context(silent=True)
    notes: dict[str, Any] = context.meta.setdefault(__name__, {}) if context else {}
    return notes


def protect(path: str, what: str = "both the input and the output") -> None:
    """Keep this command's output from replacing a file, or any file in a folder."""
    command_notes().setdefault("protected", {})[path] = what
    _refuse_standard_output(_in_use)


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


def _protected() -> dict[str, str]:
    return {
        places.device_folder(): "in the device secrets' folder",
        **command_notes().get("protected", {}),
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
