"""The file against its specification, and against every kind of change."""

import hashlib
import hmac
import random
import re
import struct
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

import biokey
from biokey import BiokeyError, Keystore, Strength
from biokey.keystore import contents, device_record, format, phrase
from biokey.keystore.device_record import DeviceRecord
from biokey.keystore.errors import InvalidKeystore
from tests.keystore.helpers import QUICK, create, ink, samples

SECRET = bytes(range(32, 64))
SPEC = Path(__file__).parents[2] / "docs" / "spec-keystore.md"


def framed(*fields):
    return b"".join(len(field).to_bytes(4) + field for field in fields)


def fields(data):
    found = []
    while data:
        end = 4 + int.from_bytes(data[:4])
        found, data = [*found, data[4:end]], data[end:]
    return found


def derive(secret, purpose, label=b"", length=32):
    info = framed(purpose.encode(), label, length.to_bytes(4))
    return hmac.digest(hmac.digest(b"biokey/1", secret, "sha256"), info + b"\1", "sha256")[:length]


def unbox(secret, purpose, box, context):
    return AESGCM(derive(secret, purpose, box[:32])).decrypt(bytes(12), box[32:], context)


@pytest.fixture
def full():
    unlocked = create(device_secret=SECRET)
    unlocked.put_secrets({"b": b"two", "a": b""})
    unlocked.add_slot("gone", samples(2), **QUICK)
    unlocked.remove_slot("gone")
    return unlocked


def test_a_reader_that_follows_the_specification(full, keystore):
    data = keystore.read_bytes()
    assert data[:16] == b"biokey-keystore\1"
    assert data[-32:] == hashlib.sha256(data[:-32]).digest()
    assert data[32:48] == derive(SECRET, "keystore-device-id", data[16:32], 16)
    end = 52 + int.from_bytes(data[48:52])
    index = unbox(SECRET, "keystore-index", data[end:-32], data[:end])
    helper_key, flags, slots, public_keys, names = fields(index)
    name, helper, profile, wrapped = fields(slots)
    assert (flags, name, profile, fields(names)) == (b"\0", b"main", b"", [b"a", b"b"])

    slot = biokey.reproduce(helper, ink(1), device_secret=helper_key)
    root = unbox(slot.for_purpose("keystore-slot"), "keystore-root", wrapped, data[:32])
    assert data[16:32] == derive(root, "keystore-fingerprint", length=16)
    assert full.keys.symmetric("x") == derive(root, "symmetric", b"x")
    assert full.keys.ed25519("default").private_bytes_raw() == derive(root, "ed25519", b"default")
    public = full.keys.ed25519("default").public_key().public_bytes_raw()
    assert fields(public_keys)[:3] == [b"ed25519", b"default", public]

    digest, claims, retired, stored = fields(unbox(root, "keystore-vault", data[52:end], data[:32]))
    assert digest == hashlib.sha256(index).digest()
    assert fields(claims) == [struct.pack(">dd", slot.strength.handwriting_bits, 0)]
    assert fields(retired)[0] == data[32:48]
    assert fields(stored) == [b"a", b"", b"b", b"two"]


def test_the_specifications_known_answers():
    given = dict(re.findall(r"^(\w[\w -]*?) += (.+)$", SPEC.read_text().split("## Known")[1], re.M))
    root = bytes.fromhex(given.pop("root"))
    record = DeviceRecord(format.fingerprint_of(root), bytes.fromhex(given.pop("device secret")))
    keys = biokey.Keys(root, Strength(0))
    assert given == {
        "fingerprint": record.fingerprint.hex(),
        "device id": record.id.hex(),
        "symmetric backups": keys.symmetric("backups").hex(),
        "ed25519 default": keys.ed25519("default").public_key().public_bytes_raw().hex(),
        "x25519 default": keys.x25519("default").public_key().public_bytes_raw().hex(),
        "phrase": phrase.encode(root),
        "record": device_record.encode(record).decode().strip(),
    }


def test_any_changed_byte_is_detected_even_under_a_mended_checksum(full, keystore):
    data = keystore.read_bytes()
    for at in range(len(data)):
        changed = data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]
        with pytest.raises(InvalidKeystore, match="damaged"):
            format.parse(changed)
        if at < len(data) - 32:
            mended = changed[:-32] + hashlib.sha256(changed[:-32]).digest()
            with pytest.raises(BiokeyError):
                format.open_index(format.parse(mended), SECRET)
    for changed in (b"", data[:15], data[:60], data[:-1], data + b"\n"):
        keystore.write_bytes(changed)
        with pytest.raises(InvalidKeystore):
            Keystore(device_secret=SECRET)


def test_the_device_secret_alone_changes_nothing_unseen(full, keystore):
    container = format.parse(keystore.read_bytes())
    index = contents.decode_index(format.open_index(container, SECRET))
    forged = index._replace(public_keys={**index.public_keys, ("ed25519", "git"): bytes(32)})
    plain = contents.encode_index(forged)
    keystore.write_bytes(format.pack(container.fingerprint, SECRET, container.vault, plain))
    with pytest.raises(InvalidKeystore, match="altered"):
        Keystore(device_secret=SECRET).unlock(ink(1))


def test_mutated_contents_are_refused_or_canonical(full, keystore):
    container = format.parse(keystore.read_bytes())
    index = format.open_index(container, SECRET)
    vault = format.open_vault(container, phrase.decode(full.recovery_phrase))
    cases = [
        (index, lambda data: contents.encode_index(contents.decode_index(data))),
        (vault, lambda data: contents.encode_vault(contents.decode_vault(data, index), index)),
    ]
    rng, refused = random.Random(3), 0
    for plain, round_trip in cases * 2000:
        at = rng.choice([rng.randrange(120), -rng.randrange(1, 200)])
        data = plain[:at] + rng.randbytes(rng.randrange(3)) + plain[at:][rng.randrange(3) :]
        try:
            assert round_trip(data) == data
        except InvalidKeystore:
            refused += 1
    assert 1000 < refused < 4000


def test_a_device_record_survives_editors_but_no_typo():
    record = DeviceRecord(bytes(16), SECRET)
    line = device_record.encode(record)
    assert device_record.decode(b"\xef\xbb\xbf\n" + line.upper().strip() + b"\r\n") == [record]
    for at in range(len(line) - 1):
        with pytest.raises(biokey.WrongDeviceSecret, match="damaged"):
            device_record.decode(line[:at] + (b"0" if line[at] != 48 else b"1") + line[at + 1 :])
