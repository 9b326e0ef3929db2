"""The operating system's keychain.

The system's own is named outright, never keyring's configured backend: that may be a plain file,
or biokey itself. Each system's library is loaded on use, since the others' are not installed.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from typing import Any

from biokey.keystore.errors import KeychainUnavailable

SERVICE = "biokey-device-secret"


class _SecretService:
    """The freedesktop keychain, with keyring's method names and without its slow import."""

    def __init__(self, library: Any, connection: Any) -> None:
        self._library, self._connection = library, connection

    def _items(self, service: str, name: str) -> list[Any]:
        """In every collection, since the default one may have changed."""
        attributes = {"service": service, "username": name}
        found = self._library.search_items(self._connection, attributes)
        return [_unlocked(item) for item in found]

    def names(self, service: str) -> list[str]:
        found = self._library.search_items(self._connection, {"service": service})
        return [item.get_attributes().get("username", "") for item in found]

    def get_password(self, service: str, name: str) -> str | None:
        return next((item.get_secret().decode() for item in self._items(service, name)), None)

    def set_password(self, service: str, name: str, text: str) -> None:
        items = self._items(service, name)
        for item in items:
            item.set_secret(text.encode())
        if not items:
            # The default collection only: the session's is forgotten at logout.
            collection = _unlocked(self._library.Collection(self._connection))
            attributes = {"service": service, "username": name}
            collection.create_item(f"biokey device secret {name}", attributes, text.encode())

    def delete_password(self, service: str, name: str) -> None:
        for item in self._items(service, name):
            item.delete()


def _unlocked(thing: Any) -> Any:
    if thing.is_locked():
        thing.unlock()
    if thing.is_locked():
        raise KeychainUnavailable("the keychain is locked")
    return thing


@contextmanager
def _keychain() -> Iterator[Any]:
    try:
        if sys.platform == "darwin":
            yield import_module("keyring.backends.macOS").Keyring()
        elif sys.platform == "win32":
            vault = import_module("keyring.backends.Windows").WinVaultKeyring()
            # By default a credential roams with the user's profile, and so with the keystore.
            vault.persist = "local machine"
            yield vault
        else:
            library = import_module("secretstorage")
            with closing(library.dbus_init()) as connection:
                yield _SecretService(library, connection)
    except KeychainUnavailable:
        raise
    except Exception as error:  # Each system's library raises types of its own.
        raise KeychainUnavailable(f"the keychain is not available ({error})") from error


def get(name: str) -> bytes | None:
    with _keychain() as keychain:
        text: str | None = keychain.get_password(SERVICE, name)
    return None if text is None else text.encode()


def names() -> list[str]:
    """Every entry's name. Only the Secret Service can list them."""
    with _keychain() as keychain:
        return keychain.names(SERVICE) if isinstance(keychain, _SecretService) else []


def put(name: str, data: bytes) -> None:
    data = data.strip()
    with _keychain() as keychain:
        keychain.set_password(SERVICE, name, data.decode())
    if get(name) != data:
        raise KeychainUnavailable("the keychain did not keep the device secret")


def delete(name: str) -> None:
    with _keychain() as keychain:
        if keychain.get_password(SERVICE, name) is not None:
            keychain.delete_password(SERVICE, name)
