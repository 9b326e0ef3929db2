"""Each type of case, run on the code that enrolls and unlocks.

A runner yields a stage's name as it enters that stage, and a dict of the values that it made there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from biokey.errors import WrongDeviceSecret
from biokey.extractor import lock, reproduction, seal
from biokey.extractor.enrollment import draft
from biokey.extractor.helper import open_helper
from biokey.extractor.keys import Keys, check_length
from biokey.extractor.primitives import sha256, utf8
from biokey.extractor.strength import Strength
from biokey.hashing.biokey1.description import describe
from biokey.hashing.profile_file import loads
from biokey.hashing.registry import BUILT_IN
from biokey.hashing.soft_code import SoftCode
from biokey.keystore import format, phrase
from biokey.keystore.store import Keystore
from biokey.vectors.given import Given

Steps: TypeAlias = Iterator[str | dict[str, Any]]


def hkdf(given: Given) -> Steps:
    yield "hkdf"
    kdf = HKDF(SHA256(), given["length"], given.data("salt"), given.data("info"))
    yield {"okm": kdf.derive(given.data("ikm"))}


def argon2id(given: Given) -> Steps:
    yield "argon2id"
    cost = given.stretch()
    kdf = Argon2id(
        salt=given.data("salt"),
        length=32,
        iterations=cost.iterations,
        lanes=cost.lanes,
        memory_cost=cost.memory_kib,
        ad=given.data("associatedData"),
        secret=given.data("secret"),
    )
    yield {"tag": kdf.derive(given.data("password"))}


def ed25519(given: Given) -> Steps:
    yield "ed25519"
    yield _signed(Ed25519PrivateKey.from_private_bytes(given.data("private")), given)


def keys(given: Given) -> Steps:
    yield "text"
    yield {"labelBytes": utf8(given["label"], "NFC", "label")}
    yield "length"
    check_length(given["length"])
    yield from _derived(Keys(given.data("key"), Strength(0)), given)


def profile_file(given: Given) -> Steps:
    yield "profile"
    profile = loads(given.data("file"))
    size = len(profile.features.names)
    yield {"name": profile.name, "components": size, "digest": profile.digest}
    yield {"paritySize": profile.code.parity_size(size)}


def description(given: Given) -> Steps:
    yield "ink"
    ink = given.ink(given["ink"])
    yield "description"
    yield {"description": describe(ink).ravel()}


def features(given: Given) -> Steps:
    profile = given.profile(given["profile"])
    yield "ink"
    ink = given.ink(given["ink"])
    yield "features"
    yield {"features": profile.features.extract(ink)}


def intervals(given: Given) -> Steps:
    profile = given.profile(given["profile"])
    yield "intervals"
    matrix, vector = profile.intervals.fit(given.ints("samples"), strict=given["strict"])
    yield {"lengths": matrix.lengths, "offsets": matrix.offsets, "vector": vector}


def hash_vector(given: Given) -> Steps:
    yield "hash"
    yield {"vector": given.matrix().hash(given.ints("features"))}


def enroll(given: Given) -> Steps:
    profile = given.profile(given["profile"])
    parts = [given.part(writing) for writing in given["writings"]]
    writings = {part["name"]: (part.matrix(), part.ints("vector")) for part in parts}
    vectors = [vector for _, vector in writings.values()]
    yield "cost"
    stretch = given.stretch()
    yield "text"
    passphrase = lock.passphrase_bytes(given["passphrase"])
    yield {"passphraseBytes": passphrase}
    yield "parity"
    helper = replace(draft(profile, stretch, given["require"], writings), salt=given.data("salt"))
    yield {"parity": [w.parity for w in helper.writings], "sharedParity": helper.shared_parity}
    yield "body"
    yield {"headerHash": sha256(helper.header())}
    yield "stretch"
    passwords = [lock.password({i: vectors[i] for i in s}, passphrase) for s in helper.subsets]
    yield {"passwordHashes": [sha256(password) for password in passwords]}
    yield {"stretched": [stretch.apply(password, helper.salt) for password in passwords]}
    yield "lock"
    strength = Strength(*given["bits"])
    helper = lock.lock_with_salt(helper, given.data("key"), vectors, passphrase, strength)
    yield {"wraps": helper.wraps, "claim": helper.claim, "tag": helper.tag}
    yield "seal"
    body, salt = helper.tagged() + helper.tag, given.data("sealSalt")
    data = seal.seal_with_salt(seal.HELPER_MAGIC, body, given.device_secret(), salt)
    yield {"helperHash": sha256(data)}


def unlock(given: Given) -> Steps:
    data, secret = given.data("helper"), given.device_secret()
    yield "envelope"
    with suppress(WrongDeviceSecret):
        seal.unseal(seal.HELPER_MAGIC, data, None)
    yield "seal"
    seal.unseal(seal.HELPER_MAGIC, data, secret)
    yield "body"
    helper = open_helper(data, secret)
    yield "profile"
    name = helper.profile_name
    custom = name not in BUILT_IN and name in given.file.get("profiles", ())
    profile = reproduction.profile_of(helper, given.profile(name) if custom else None)
    yield "writings"
    if "inks" in given.fields:
        inks = {writing: given.ink(ink) for writing, ink in given["inks"].items()}
        samples = reproduction.features_of(helper, profile, inks)
    else:
        rows, names = given.part(given["features"]), [w.name for w in helper.writings]
        samples = {names.index(writing): rows.ints(writing) for writing in rows.fields}
    yield "text"
    lock.passphrase_bytes(given["passphrase"])
    yield "decode"
    code = profile.code
    seen = {i: code.expected(f) if isinstance(code, SoftCode) else f for i, f in samples.items()}
    hashes = {i: reproduction.matrix_of(helper.writings[i]).hash(f) for i, f in seen.items()}
    guesses = [
        [[i, c, step] for i in sorted(g) for c, step in enumerate(g[i] - hashes[i]) if step]
        for g in reproduction.candidates(helper, profile, samples)
    ]
    yield {"guessCount": len(guesses), "guesses": guesses}
    yield "confirm"
    key, _ = reproduction.search(helper, profile, samples, given["passphrase"])
    strength = lock.claimed(helper, key, sealed=secret is not None)
    yield {"key": key, "bits": strength[:2]}
    yield from _derived(Keys(key, strength), given)


def keystore(given: Given) -> Steps:
    data, secret, ink = given.data("keystore"), given.data("deviceSecret"), given.ink(given["ink"])
    yield "envelope"
    format.parse(data)
    with TemporaryDirectory() as folder:
        path = Path(folder, "keystore")
        path.write_bytes(data)
        yield "index"
        store = Keystore(path, device_secret=secret)
        yield {"fingerprint": store.fingerprint}
        yield "vault"
        with store.unlock(ink, passphrase=given["passphrase"]) as unlocked:
            yield {"secrets": {name: unlocked.get_secret(name) for name in store.secret_names}}
            yield {"phrase": unlocked.recovery_phrase}
            yield from _derived(unlocked.keys, given)


def recovery_phrase(given: Given) -> Steps:
    yield "phrase"
    root = phrase.decode(given["phrase"])
    yield {"root": root, "phrase": phrase.encode(root), "fingerprint": format.fingerprint_of(root)}


def _derived(source: Keys, given: Given) -> Steps:
    label = given["label"]
    yield "keys"
    yield {"symmetric": source.symmetric(label, given["length"])}
    yield {"x25519Public": source.x25519(label).public_key().public_bytes_raw()}
    yield _signed(source.ed25519(label), given)


def _signed(private: Ed25519PrivateKey, given: Given) -> dict[str, bytes]:
    public = private.public_key().public_bytes_raw()
    return {"ed25519Public": public, "signature": private.sign(given.data("message"))}


RUNNERS: dict[str, Callable[[Given], Steps]] = {
    "Hkdf": hkdf,
    "Argon2id": argon2id,
    "Ed25519": ed25519,
    "Keys": keys,
    "Profile": profile_file,
    "Description": description,
    "Features": features,
    "Intervals": intervals,
    "Hash": hash_vector,
    "Enroll": enroll,
    "Unlock": unlock,
    "Keystore": keystore,
    "Phrase": recovery_phrase,
}
