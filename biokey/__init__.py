"""Symmetric and Ed25519 keys from online handwriting.

Names load on first use, so that commands which need no handwriting never import numpy.
"""

from importlib import import_module

from biokey.errors import (
    BiokeyError,
    GuardError,
    GuardLocked,
    GuardRevoked,
    GuardUnreachable,
    GuardWaiting,
    InvalidArgument,
    InvalidDeviceSecret,
    InvalidHelper,
    InvalidInk,
    InvalidInvitation,
    InvalidProfile,
    NoMatch,
    OddSample,
    WeakEnrollment,
    WrongContext,
    WrongDeviceSecret,
    WrongGuard,
)

TYPE_CHECKING = False  # Importing typing's own would slow every command's start.
if TYPE_CHECKING:
    from biokey.capture.flows import capture_ink
    from biokey.extractor.changes import change_guard, change_passphrase, reenroll
    from biokey.extractor.enrollment import enroll
    from biokey.extractor.helper import change_device_secret
    from biokey.extractor.kdf import BiometricKDF
    from biokey.extractor.keys import Keys
    from biokey.extractor.learning import learn
    from biokey.extractor.opened import Enrollment
    from biokey.extractor.reproduction import reproduce
    from biokey.extractor.strength import Strength
    from biokey.extractor.stretch import Stretch
    from biokey.guard.client import Guard
    from biokey.hashing.profile import Profile
    from biokey.hashing.registry import load_profile
    from biokey.ink.model import Ink
    from biokey.ink.read import parse_ink, read_ink
    from biokey.keystore.store import Keystore

__version__ = "1.0.0"

__all__ = [
    "BiokeyError",
    "BiometricKDF",
    "Enrollment",
    "Guard",
    "GuardError",
    "GuardLocked",
    "GuardRevoked",
    "GuardUnreachable",
    "GuardWaiting",
    "Ink",
    "InvalidArgument",
    "InvalidDeviceSecret",
    "InvalidHelper",
    "InvalidInk",
    "InvalidInvitation",
    "InvalidProfile",
    "Keys",
    "Keystore",
    "NoMatch",
    "OddSample",
    "Profile",
    "Strength",
    "Stretch",
    "WeakEnrollment",
    "WrongContext",
    "WrongDeviceSecret",
    "WrongGuard",
    "capture_ink",
    "change_device_secret",
    "change_guard",
    "change_passphrase",
    "enroll",
    "learn",
    "load_profile",
    "parse_ink",
    "read_ink",
    "reenroll",
    "reproduce",
]

_HOMES = {
    "BiometricKDF": "extractor.kdf",
    "Enrollment": "extractor.opened",
    "change_device_secret": "extractor.helper",
    "Guard": "guard.client",
    "change_guard": "extractor.changes",
    "change_passphrase": "extractor.changes",
    "learn": "extractor.learning",
    "reenroll": "extractor.changes",
    "Ink": "ink.model",
    "Keys": "extractor.keys",
    "Keystore": "keystore.store",
    "Profile": "hashing.profile",
    "Strength": "extractor.strength",
    "Stretch": "extractor.stretch",
    "capture_ink": "capture.flows",
    "enroll": "extractor.enrollment",
    "load_profile": "hashing.registry",
    "parse_ink": "ink.read",
    "read_ink": "ink.read",
    "reproduce": "extractor.reproduction",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'biokey' has no attribute {name!r}")
    return getattr(import_module(f"biokey.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
