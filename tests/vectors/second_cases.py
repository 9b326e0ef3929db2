"""The second implementation on each type of case, from docs/vectors.md and docs/spec-keystore.md.

Each function takes a case's inputs and the profiles by name, and adds what it makes to `made`.
"""

import re
import struct
import unicodedata
from itertools import combinations

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from mnemonic import Mnemonic

from tests.vectors import second
from tests.vectors.second import Refused, counted, derive, masked, need, sha256, text

WORDS = Mnemonic("english").wordlist


def hkdf(given, profiles, made):
    made["okm"] = second.hkdf(given["ikm"], given["salt"], given["info"], given["length"])


def argon2id(given, profiles, made):
    more = {"secret": given["secret"], "ad": given["associatedData"]}
    made["tag"] = second.argon2id(given["password"], given["salt"], *_cost(given), **more)


def ed25519(given, profiles, made):
    private = Ed25519PrivateKey.from_private_bytes(given["private"])
    made["ed25519Public"] = private.public_key().public_bytes_raw()
    made["signature"] = private.sign(given["message"])


def keys(given, profiles, made):
    made["labelBytes"] = label = text("NFC", given["label"])
    need(16 <= given["length"] <= 8160, "length")
    made["symmetric"] = derive(given["key"], "symmetric", label, given["length"])
    private = X25519PrivateKey.from_private_bytes(derive(given["key"], "x25519", label, 32))
    made["x25519Public"] = private.public_key().public_bytes_raw()
    ed25519(given | {"private": derive(given["key"], "ed25519", label, 32)}, profiles, made)


def profile(given, profiles, made):
    read = second.read_profile(given["file"])
    made |= {"name": read["name"], "components": read["N"], "digest": read["digest"]}
    made["paritySize"] = read["parity size"]


def intervals(given, profiles, made):
    rows = second.fit(profiles[given["profile"]]["intervals"], given["samples"], given["strict"])
    made["lengths"], made["offsets"], made["vector"] = map(list, zip(*rows, strict=True))


def hash(given, profiles, made):
    made["vector"] = second.hashed(given, given["features"])


def _cost(given):
    return given["memory"], given["iterations"], given["lanes"]


def enroll(given, profiles, made):
    used, writings, k = profiles[given["profile"]], given["writings"], given["require"]
    key, salt, vectors = given["key"], given["salt"], [w["vector"] for w in writings]
    second.check_cost(*_cost(given), "cost")
    made["passphraseBytes"] = passphrase = text("NFKD", given["passphrase"])
    made["parity"] = [second.parity(used["code"], vector) for vector in vectors]
    made["sharedParity"] = second.shared_parity(used["code"], k, vectors)
    header = salt + counted(used["name"].encode()) + used["digest"]
    header += struct.pack(">IBBBBH", *_cost(given), k, len(writings), used["N"])
    for writing, parity in zip(writings, made["parity"], strict=True):
        numbers = b"".join(n.to_bytes(4) for n in writing["lengths"] + writing["offsets"])
        header += counted(text("NFC", writing["name"])) + numbers + counted(parity)
    header += counted(made["sharedParity"])
    made["headerHash"] = sha256(header)
    passwords = [second.password(dict(s), passphrase) for s in combinations(enumerate(vectors), k)]
    made["passwordHashes"] = [sha256(password) for password in passwords]
    made["stretched"] = [second.argon2id(password, salt, *_cost(given)) for password in passwords]
    made["wraps"] = [masked(key, derive(s, "wrap", sha256(header), 32)) for s in made["stretched"]]
    tenths = struct.pack(">HH", *(min(1280, int(10 * bits)) for bits in given["bits"]))
    made["claim"] = masked(tenths, derive(key, "claim", salt, 4))
    tagged = header + b"".join(made["wraps"]) + made["claim"]
    made["tag"] = second.tag(key, tagged)
    sealed = second.seal(tagged + made["tag"], given["deviceSecret"], given["sealSalt"])
    made["helperHash"] = sha256(sealed)


def unlock(given, profiles, made):
    helper = second.parse(second.unseal(given["helper"], given["deviceSecret"]))
    second.check_profile(helper, used := profiles.get(helper["profile"]))
    names, named = [w["name"] for w in helper["writings"]], given.get("inks") or given["features"]
    need(len(named) >= helper["k"] and set(named) <= set(names), "writings")
    passphrase = text("NFKD", given["passphrase"])
    samples = {names.index(n): second.shrunk(used["code"], f) for n, f in given["features"].items()}
    tries = second.guesses(used["code"], helper, samples)
    hashes = {i: second.hashed(helper["writings"][i], row) for i, row in samples.items()}
    made["guessCount"] = len(tries)
    made["guesses"] = [
        [
            [i, c, h - hashes[i][c]]
            for i in sorted(g)
            for c, h in enumerate(g[i])
            if h != hashes[i][c]
        ]
        for g in tries
    ]
    made["key"] = key = second.confirm(helper, tries, passphrase)
    tenths = struct.unpack(">HH", masked(helper["claim"], derive(key, "claim", helper["salt"], 4)))
    made["bits"] = [min(n, 1280) / 10 for n in tenths]
    keys(given | {"key": key}, profiles, made)


def _fields(data):
    size = int.from_bytes(data[:4])
    return [data[4 : 4 + size], *_fields(data[4 + size :])] if data else []


def _unbox(secret, purpose, box, context, stage):
    try:
        return AESGCM(derive(secret, purpose, box[:32], 32)).decrypt(bytes(12), box[32:], context)
    except InvalidTag:
        raise Refused(stage) from None


def keystore(given, profiles, made):
    """Enough of a reader for one slot. tests/keystore holds the format's every rule."""
    data, secret = given["keystore"], given["deviceSecret"]
    end = 52 + int.from_bytes(data[48:52])
    need(data[:16] == b"biokey-keystore\1" and sha256(data[:-32]) == data[-32:], "envelope")
    need(100 <= end <= len(data) - 80, "envelope")
    need(derive(secret, "keystore-device-id", data[16:32], 16) == data[32:48], "device-secret")
    index = _unbox(secret, "keystore-index", data[end:-32], data[:end], "index")
    need(len(_fields(index)) == 5, "index")
    helper_key, _, slots, _, _ = _fields(index)
    _, helper, _, wrapped = _fields(slots)
    slot = {
        "helper": helper,
        "deviceSecret": helper_key,
        "features": {"signature": given["features"]},
    }
    unlock(given | slot, profiles, opened := {})
    slot_key = derive(opened["key"], "keystore-slot", b"", 32)
    root = _unbox(slot_key, "keystore-root", wrapped, data[:32], "vault")
    digest, _, _, table = _fields(_unbox(root, "keystore-vault", data[52:end], data[:32], "vault"))
    need(digest == sha256(index), "vault")
    cells = _fields(table)
    made["secrets"] = {k.decode(): v.hex() for k, v in zip(cells[::2], cells[1::2], strict=True)}
    _name_root(root, made)
    keys(given | {"key": root}, profiles, made)


def _phrase_bits(payload):
    bits = "".join(f"{byte:08b}" for byte in payload + sha256(b"biokey-recovery-phrase" + payload))
    return bits[:297]


def _name_root(root, made):
    numbers = re.findall(".{11}", _phrase_bits(b"\1" + root))
    made["phrase"] = " ".join(WORDS[int(number, 2)] for number in numbers)
    made["fingerprint"] = derive(root, "keystore-fingerprint", b"", 16)


def phrase(given, profiles, made):
    bits = ""
    for typed in re.findall("[a-z]+", unicodedata.normalize("NFKC", given["phrase"]).lower()):
        found = [n for n, word in enumerate(WORDS) if typed == word[: max(4, len(typed))]]
        need(found, "phrase")
        bits += f"{found[0]:011b}"
    need(len(bits) == 297, "phrase")
    payload = int(bits[:264], 2).to_bytes(33)
    need(_phrase_bits(payload) == bits and payload[0] == 1, "phrase")
    made["root"] = payload[1:]
    _name_root(payload[1:], made)
