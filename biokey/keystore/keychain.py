"""The operating system's keychain.

The system's own is named outright, never keyring's configured backend: that may be a plain file,
or biokey itself.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from biokey.errors import BiokeyError

SERVICE = "biokey-device-secret"


class NoKeychain(BiokeyError):
    """There is no keychain, or it stays locked."""


class _SecretService:
    """The freedesktop keychain, with keyring's method names and without its slow import."""

    def __init__(self, collection: Any) -> None:
        self._collection = collection

    def _items(self, service: str, name: str) -> list[Any]:
        return list(self._collection.search_items({"service": service, "username": name}))

    def get_password(self, service: str, name: str) -> str | None:
        return next((item.get_secret().decode() for item in self._items(service, name)), None)

    def set_password(self, service: str, name: str, text: str) -> None:
        attributes = {"service": service, "username": name}
        self._collection.create_item(f"biokey device secret {name}", attributes, text.encode())

    def delete_password(self, service: str, name: str) -> None:
        for item in self._items(service, name):
            item.delete()


@contextmanager
def _keychain() -> Iterator[Any]:
    try:
        if sys.platform == "darwin":
            from keyring.backends.macOS import Keyring

            yield Keyring()
        elif sys.platform == "win32":
            from keyring.backends.Windows import WinVaultKeyring

            yield WinVaultKeyring()
        else:
            import secretstorage

            with closing(secretstorage.dbus_init()) as connection:
                # The default collection only: the session's is forgotten at logout.
                collection = secretstorage.Collection(connection)
                if collection.is_locked():
                    collection.unlock()
                collection.ensure_not_locked()
                yield _SecretService(collection)
    except Exception as error:  # Each system's library raises types of its own.
        raise NoKeychain(f"the keychain is not available ({error})") from error


def get(name: str) -> bytes | None:
    with _keychain() as keychain:
        text: str | None = keychain.get_password(SERVICE, name)
    return None if text is None else text.encode()


def put(name: str, data: bytes) -> None:
    data = data.strip()
    with _keychain() as keychain:
        keychain.set_password(SERVICE, name, data.decode())
    if get(name) != data:
        raise NoKeychain("the keychain did not keep the device secret")


def delete(name: str) -> None:
    with _keychain() as keychain:
        if keychain.get_password(SERVICE, name) is not None:
            keychain.delete_password(SERVICE, name)
