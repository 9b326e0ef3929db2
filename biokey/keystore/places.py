"""The platform's usual folders. Device secrets lie apart from what is synced or backed up."""

import os
import sys


def _folder(variable: str, *fallback: str) -> str:
    named = os.environ.get(variable, "")
    return named if os.path.isabs(named) else os.path.join(os.path.expanduser("~"), *fallback)


def default_keystore() -> str:
    if sys.platform == "win32":
        base = _folder("APPDATA", "AppData", "Roaming")
    elif sys.platform == "darwin":
        base = _folder("XDG_DATA_HOME", "Library", "Application Support")
    else:
        base = _folder("XDG_DATA_HOME", ".local", "share")
    return os.path.join(base, "biokey", "keystore")


def device_folder() -> str:
    if sys.platform == "win32":
        base = _folder("LOCALAPPDATA", "AppData", "Local")
    elif sys.platform == "darwin":
        base = _folder("XDG_STATE_HOME", "Library", "Application Support")
    else:
        base = _folder("XDG_STATE_HOME", ".local", "state")
    return os.path.join(base, "biokey-device")
