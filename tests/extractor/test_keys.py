"""Keys, and the same behind cryptography's interface."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.exceptions import AlreadyFinalized, InvalidKey
from cryptography.hazmat.primitives.kdf import KeyDerivationFunction

from biokey import BiokeyError, BiometricKDF, InvalidArgument, InvalidInk, Keys, NoMatch, Strength
from biokey.extractor.keys import KEY_KINDS, key_kind
from biokey.ink.native import dumps
from tests.extractor.common import SECRET, as_csv, enroll, ink

KEYS = Keys(bytes(32), Strength(0))
MADE = enroll(passphrase="sesame")
KEY = MADE.keys.symmetric("disk", 24)
OWNER, OTHER = (dumps(ink(writer)).encode() for writer in (1, 2))


def test_no_two_labels_lengths_or_kinds_share_bytes():
    found = []
    for label in ("", "a", "A", "a ", "a\0", "\0a", "ed25519", "confirm"):
        found += [KEYS.symmetric(label, length) for length in (16, 32, 8160)]
        found += [kind(label).private_bytes_raw() for kind in (KEYS.ed25519, KEYS.x25519)]
    assert len({key[:16] for key in found}) == len(found)


@pytest.mark.parametrize(
    ("label", "length", "cause"),
    [
        ("a", 15, "16 to 8160"),
        ("a", 8161, "16 to 8160"),
        ("a", 32.0, "16 to 8160"),
        (b"a", 32, "string"),
        (None, 32, "string"),
        ("\ud800", 32, "string"),
        ("\u0301\u0323" * 10**6, 32, "too long"),
        ("\U00050000", 32, "not in Unicode"),
    ],
    ids=range(8),
)
def test_bad_labels_and_lengths(label, length, cause):
    with pytest.raises(InvalidArgument, match=cause):
        KEYS.symmetric(label, length)


def test_a_label_is_measured_once_composed():
    assert KEYS.symmetric("\u03b1\u0313\u0300\u0345" * 341) == KEYS.symmetric("\u1f82" * 341)


def test_ml_dsa_signs_or_names_the_release_it_needs(monkeypatch):
    module = "cryptography.hazmat.primitives.asymmetric.mldsa"
    pytest.importorskip(module)
    KEYS.mldsa65("a").public_key().verify(KEYS.mldsa65("a").sign(b"text"), b"text")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(BiokeyError, match="needs cryptography"):
        KEYS.mldsa65("a")


@pytest.mark.parametrize("name", KEY_KINDS)
def test_each_kind_has_a_key_for_each_label_and_reads_its_own_public_bytes(name):
    if name == "ml-dsa-65":
        pytest.importorskip("cryptography.hazmat.primitives.asymmetric.mldsa")
    assert len({KEYS.public_bytes(name, str(label)) for label in range(20)}) == 20
    for label in map(str, range(20)):
        loaded = key_kind(name).load_public(KEYS.public_bytes(name, label))
        assert loaded == KEYS.private_key(name, label).public_key()


@pytest.mark.parametrize("name", ["p256", "secp256k1"])
def test_every_seed_gives_a_scalar_between_1_and_the_order(name):
    key = getattr(KEYS, name)("a")
    assert key.curve.name == {"p256": "secp256r1"}.get(name, name)
    order = key.curve.group_order
    for seed, scalar in [(0, 1), (order - 2, order - 1), (order - 1, 1), (order, 2)]:
        found = key_kind(name).from_seed(seed.to_bytes(64))
        assert found.private_numbers().private_value == scalar


@pytest.mark.parametrize("name", ["rsa", "ED25519", "", None, ["x25519"], "symmetric"])
def test_an_unknown_kind_gives_no_key(name):
    with pytest.raises(InvalidArgument, match="the kinds of key are ed25519"):
        KEYS.private_key(name, "a")


def test_nothing_that_holds_a_secret_is_pickled_or_shown():
    for holder in (MADE.keys, MADE.match, MADE.match.notes, MADE.match.notes.hands[0], kdf()):
        assert repr(holder) == f"<{type(holder).__name__}>"
        with pytest.raises(TypeError, match="secret"):
            pickle.dumps(holder)
    with pytest.raises(TypeError, match="secret"):
        pickle.dumps(MADE)


def kdf():
    return BiometricKDF(
        MADE.helper, device_secret=SECRET, length=24, label="disk", passphrase="sesame"
    )


def test_the_kdf_gives_the_symmetric_key_from_any_ink_file():
    assert KeyDerivationFunction in type(kdf()).__mro__
    table = as_csv(ink(1)).encode()
    assert all(kdf().derive(data) == KEY for data in (OWNER, memoryview(OWNER), table))
    with pytest.raises(NoMatch):
        kdf().derive(OTHER)
    with pytest.raises(InvalidInk):
        kdf().derive(b"")
    with pytest.raises(TypeError):
        kdf().derive("s1.csv")


def test_derive_into():
    once, buffer = kdf(), bytearray(24)
    with pytest.raises(TypeError, match="read-only"):
        once.derive_into(OWNER, bytes(24))
    with pytest.raises(ValueError, match="24 bytes"):
        once.derive_into(OWNER, bytearray(32))
    assert (once.derive_into(OWNER, buffer), buffer) == (24, KEY)


def test_verify():
    assert kdf().verify(OWNER, KEY) is None
    for data, expected in [(OTHER, KEY), (OWNER, bytes(24)), (OWNER, KEY[:16])]:
        with pytest.raises(InvalidKey):
            kdf().verify(data, expected)


def test_a_kdf_is_used_once_even_by_racing_threads():
    once = kdf()
    with ThreadPoolExecutor(8) as pool:
        results = [pool.submit(once.derive, OWNER) for _ in range(8)]
    assert [r.result() for r in results if not isinstance(r.exception(), AlreadyFinalized)] == [KEY]
