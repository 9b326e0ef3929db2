"""A random root secret, wrapped by handwriting and recoverable from a phrase.

From the top down:

    store, locked, unlocked, creation, pairing   the facade
    slots                                        from handwriting to a slot's key
    guarding                                     the slots' records at a guard
    repository                                   reading and committing, in a safe order
    changes                                      every change, as a function from state to state
    format, format1, contents                    the bytes
    storage, devices                             where the file and its device secret are kept

`slots` and `guarding` need numpy and TLS, which reading a public key should not wait for. So the
facade reaches them as `keystore.slots` and `keystore.guarding`, which load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from biokey.keystore import guarding as guarding
    from biokey.keystore import slots as slots


def __getattr__(name: str) -> object:
    if name not in ("guarding", "slots"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
