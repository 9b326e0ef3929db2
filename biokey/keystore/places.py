"""The platform's usual folders. Device secrets lie apart from what is synced or backed up."""

import os
import sys
from typing import NamedTuple

from biokey.errors import InvalidArgument
from biokey.files import StrPath

# For the keystore and for device secrets: a variable, and the folder under home if it is not set.
_MAC = "Library/Application Support"
_DATA, _STATE = {
    "win32": (("APPDATA", r"AppData\Roaming"), ("LOCALAPPDATA", r"AppData\Local")),
    "darwin": (("XDG_DATA_HOME", _MAC), ("XDG_STATE_HOME", _MAC)),
}.get(sys.platform, (("XDG_DATA_HOME", ".local/share"), ("XDG_STATE_HOME", ".local/state")))


def _folder(variable: str, fallback: str) -> str:
    named = os.environ.get(variable, "")
    return named if os.path.isabs(named) else os.path.join(os.path.expanduser("~"), fallback)


def default_keystore() -> str:
    return os.path.join(_folder(*_DATA), "biokey", "keystore")


def device_folder() -> str:
    return os.path.join(_folder(*_STATE), "biokey-device")


def usual_keystores() -> list[str]:
    """The paths that are opened when none is named."""
    return list(dict.fromkeys([keystore_path(None), default_keystore()]))


def keystore_path(path: StrPath | None) -> str:
    usual = os.environ.get("BIOKEY_KEYSTORE") or default_keystore()
    return _absolute(usual if path is None else path, "the keystore")


def device_path(path: StrPath | None) -> str | None:
    """The device secret's file, or None if the secret is left to this machine's store."""
    if path is None:
        path = os.environ.get("BIOKEY_DEVICE_SECRET") or None
    return None if path is None else _absolute(path, "the device secret")


def _absolute(path: StrPath, what: str) -> str:
    if not os.fspath(path):  # Most likely a shell variable that is not set.
        raise InvalidArgument(f"the path of {what} is empty")
    return os.path.abspath(os.path.expanduser(path))


class Location(NamedTuple):
    """Where a keystore's files are, whether or not they exist yet."""

    keystore: str
    device_file: str | None
    device_folder: str


def locate(path: StrPath | None = None, device_secret: StrPath | None = None) -> Location:
    file = device_path(device_secret)
    return Location(keystore_path(path), file, os.path.dirname(file) if file else device_folder())
