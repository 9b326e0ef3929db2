"""A random root secret, wrapped by handwriting and recoverable from a phrase.

From the top down:

    store, locked, unlocked, creation, pairing   the facade
    slots                                        from handwriting to a slot's key
    guarding                                     the slots' records at a guard
    repository, reader, salvage                  committing in a safe order, and reading
    changes                                      every change, as a function from state to state
    format, format1, contents                    the bytes
    storage, devices                             where the file and its device secret are kept

Reading a public key should not wait for numpy, for TLS, or for the code that changes a keystore.
So the facade reaches those modules as `keystore.slots` and the like, which load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from biokey.keystore import (
        creation as creation,
        guarding as guarding,
        slots as slots,
        unlocked as unlocked,
    )


def __getattr__(name: str) -> object:
    if name not in ("creation", "guarding", "slots", "unlocked"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
