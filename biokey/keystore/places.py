"""The platform's usual folders. Device secrets lie apart from what is synced or backed up."""

import os
import sys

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
