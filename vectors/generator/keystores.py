"""Keystores and recovery phrases."""

from pathlib import Path
from tempfile import TemporaryDirectory

from mnemonic import Mnemonic

from biokey import Keystore, Stretch
from biokey.extractor.primitives import framed
from biokey.keystore import contents, format, phrase
from vectors.generator.kit import DEVICE_SECRET, KEY, USE, File, checksummed, flip, seeded
from vectors.generator.material import PAPERS, as_ink, scribble


def create(samples, **options):
    """A keystore's bytes, with one stored secret."""
    with TemporaryDirectory() as folder, seeded("keystore"):
        path = Path(folder, "keystore")
        with Keystore.create(samples, path, device_secret=DEVICE_SECRET, **options) as new:
            new.put_secret("token", b"an existing token")
        return path.read_bytes()


def build():
    profile = min(PAPERS, key=lambda profile: len(profile.features.names))
    inks = {"owner": scribble(1), "other": scribble(2)}
    file = File("Keystores and recovery phrases.", [profile], inks)
    samples = [as_ink(scribble(1, n)) for n in range(5)]
    data = create(
        samples, profile=profile, min_bits=0, stretch=Stretch.TESTING, passphrase="caf\u00e9"
    )
    features = {name: profile.features.extract(as_ink(ink)) for name, ink in inks.items()}
    given = {"deviceSecret": DEVICE_SECRET, "passphrase": "cafe\u0301", "ink": "owner", **USE}
    file.group(
        "Keystore", "One slot, one secret", keystore=data, features=features["owner"], **given
    )
    file.valid("unchanged")
    file.invalid(
        "another writing", "WrongSecret", "confirm", ink="other", features=features["other"]
    )
    file.invalid("another passphrase", "WrongSecret", "confirm", passphrase="cafe")
    file.invalid("another device secret", "WrongSecret", "device-secret", deviceSecret=bytes(32))
    _tampering(file, data)
    _phrases(file)
    return file


def _tampering(file, data):
    content = data[:-32]
    file.invalid("a bit of the vault", "Damage", "envelope", keystore=flip(data, 60))
    for field, at, stage in [
        ("magic", 0, "envelope"),
        ("version", 15, "envelope"),
        ("fingerprint", 16, "device-secret"),
        ("device id", 32, "device-secret"),
        ("vault's size", 48, "envelope"),
        ("vault", 60, "index"),
        ("index", -1, "index"),
    ]:
        changed = checksummed(flip(content, at))
        file.invalid(f"a bit of the {field}", "Tampering", stage, keystore=changed)

    container = format.parse(data)
    plain = format.open_index(container, DEVICE_SECRET)
    index = contents.decode_index(plain)
    keys = index.public_keys | {("ed25519", "default"): bytes(32)}
    slot = index.slots[0]._replace(wrapped_root=flip(index.slots[0].wrapped_root, -1))
    for comment, stage, vault, changed in [
        (
            "a public key",
            "vault",
            container.vault,
            contents.encode_index(index._replace(public_keys=keys)),
        ),
        (
            "the wrapped root",
            "vault",
            container.vault,
            contents.encode_index(index._replace(slots=(slot,))),
        ),
        ("the vault", "vault", flip(container.vault, -1), plain),
        ("a field too many", "index", container.vault, plain + framed(b"")),
    ]:
        with seeded(comment):
            packed = format.pack(container.fingerprint, DEVICE_SECRET, vault, changed)
        file.invalid(
            f"by a holder of the device secret: {comment}", "Tampering", stage, keystore=packed
        )


def _phrases(file):
    file.group("Phrase", "Recovery phrases")
    words = phrase.encode(KEY).split()
    same = file.valid("27 words", expect={"root": KEY}, phrase=" ".join(words))
    listed = "\n".join(f"{n}. {word[:4].upper()}" for n, word in enumerate(words, 1))
    file.valid("numbered, in capitals, cut to four letters", expect=same, phrase=listed)
    for comment, wrong in [
        ("two words swapped", [*words[:3], words[4], words[3], *words[5:]]),
        ("the last word changed", [*words[:-1], "zoo"]),
        ("a word outside the list", ["biokey", *words[1:]]),
        ("26 words", words[1:]),
        ("a BIP-39 phrase", Mnemonic("english").to_mnemonic(KEY).split()),
    ]:
        file.invalid(comment, "Malformed", "phrase", phrase=" ".join(wrong))
