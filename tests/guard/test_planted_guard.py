"""A file put in a keystore's place may name its maker's guard."""

import pytest

import biokey
from biokey import Keystore
from biokey.keystore import format
from tests.keystore.conftest import _private_world  # noqa: F401
from tests.keystore.helpers import create, ink


def test_a_planted_keystore_sends_no_ink_to_its_makers_guard(sqlite_server, monkeypatch):
    expected = create(path="owner", device_secret=b"o" * 32).fingerprint
    with monkeypatch.context() as forging:  # It takes the fingerprint for one of release 1.
        forging.setattr(format, "root_id_of", lambda _: bytes.fromhex(expected))
        planted = create(3, guard=sqlite_server.invitation()).store
    with pytest.raises(biokey.UnexpectedKeystore):
        Keystore(fingerprint=expected).unlock(ink(1))
    assert planted.guard_standing().tries_left == 10
