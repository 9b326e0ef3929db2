"""Helper data as bytes: the seal, the body, and the cost that it asks for."""

import hashlib
from dataclasses import replace

import pytest
from cryptography.exceptions import InternalError

from biokey import BiokeyError, InvalidArgument, InvalidHelper, Stretch, WrongDeviceSecret
from biokey.extractor.helper import open_helper
from biokey.extractor.seal import HELPER_MAGIC, reseal, seal
from biokey.vectors.verify import packaged, verify
from tests.extractor.common import SECRET, enroll, ink, opens, reproduce


def flips(data):
    return (data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :] for at in range(len(data)))


def test_each_malformed_field_is_refused_at_its_stage():
    assert {outcome.problem for outcome in verify(packaged() / "tampering.json")} == {""}


def test_damage_to_any_byte_is_told_from_a_wrong_secret():
    helper = enroll().helper
    for damaged in [*flips(helper), *(helper[:size] for size in range(len(helper)))]:
        with pytest.raises(InvalidHelper, match="damaged"):
            open_helper(damaged, SECRET)
    with pytest.raises(WrongDeviceSecret, match="another device secret"):
        open_helper(helper, bytes(32))


def test_every_byte_of_an_unsealed_body_is_bound(monkeypatch):
    made = enroll(device_secret=None, min_bits=0, profile="vielhauer2004-table7")
    assert opens(made, ink(1, 0), device_secret=None)
    real = Stretch.apply  # At one cost for all, only the binding can tell another cost apart.
    monkeypatch.setattr(Stretch, "apply", lambda _, *given: real(Stretch.TESTING, *given))
    for content in flips(made.helper[:-32]):
        altered = replace(made, helper=content + hashlib.sha256(content).digest())
        with pytest.raises(BiokeyError):
            reproduce(altered, ink(1, 0), device_secret=None)


def test_the_seal_hides_the_body():
    helper = enroll().helper
    body = open_helper(helper, SECRET).tagged()
    assert not any(body[at : at + 7] in helper for at in range(len(body) - 7))


def test_resealing_changes_the_secret_and_no_key():
    made, other = enroll(), bytes(32)
    moved = replace(made, helper=reseal(made.helper, SECRET, other))
    assert opens(moved, device_secret=other)
    with pytest.raises(WrongDeviceSecret):
        reproduce(moved)


@pytest.mark.parametrize("secret", [b"", bytes(31), bytes(33), "0" * 32, 32])
def test_a_device_secret_is_32_bytes(secret):
    with pytest.raises(WrongDeviceSecret, match="32"):
        enroll(device_secret=secret)


def test_helper_data_is_any_bytes_within_the_limit():
    made = enroll()
    assert all(opens(replace(made, helper=kind(made.helper))) for kind in (bytearray, memoryview))
    with pytest.raises(InvalidHelper, match="not str"):
        open_helper(made.helper.hex(), SECRET)
    with pytest.raises(InvalidHelper, match="65536"):
        open_helper(seal(HELPER_MAGIC, bytes(65536), SECRET), SECRET)


@pytest.mark.parametrize("cost", [(8.5, 1, 1), ("64", 1, 1), (8, 1, 2), (2**21, 3, 1)])
def test_a_cost_is_whole_numbers_in_range(cost):
    with pytest.raises(InvalidArgument, match="Argon2id"):
        Stretch(*cost)


@pytest.mark.parametrize("error", [MemoryError(), InternalError("malloc failure", [])])
def test_too_little_memory_is_one_line(monkeypatch, error):
    class Starved:
        def __init__(self, **cost):
            pass

        def derive(self, password):
            raise error

    monkeypatch.setattr("biokey.extractor.stretch.Argon2id", Starved)
    with pytest.raises(BiokeyError, match="needs 64 MiB"):
        Stretch.DEFAULT.apply(b"", bytes(32))
