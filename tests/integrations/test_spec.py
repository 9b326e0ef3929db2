"""The specification's known answers, which no later release may change."""

import hmac
import re
from pathlib import Path

from bech32 import bech32_decode, convertbits

from biokey import Keys, Strength
from biokey.integrations import age_keys, ssh
from biokey.integrations.wallet import Wallet

SPEC = (Path(__file__).parents[2] / "docs" / "spec-integrations.md").read_text()
ANSWERS = dict(re.findall(r"^(\S+)  +(.+)$", SPEC.partition("## Known answers")[2], re.M))
ROOT = bytes(range(32))


def test_the_library_gives_the_known_answers():
    keys = Keys(ROOT, Strength(0))
    wallet = Wallet.from_keys(keys)
    x25519 = keys.x25519("default").public_key().public_bytes_raw()
    assert {
        **{k: keys.for_purpose(k, "default").hex() for k in ("ed25519", "x25519", "ml-dsa-65")},
        "wallet": keys.for_purpose("wallet").hex(),
        "ssh": ssh.public_line(keys.ed25519("default").public_key().public_bytes_raw()),
        "age": age_keys.recipient(x25519),
        "identity": age_keys.plugin_identity(x25519, "default"),
        "phrase": wallet.phrase,
        "solana": wallet.account("solana").address,
        "stellar": wallet.account("stellar").address,
    } == ANSWERS


def test_the_text_of_the_specification_gives_them_too():
    extracted = hmac.digest(b"biokey/1", ROOT, "sha256")
    for purpose in ("ed25519", "x25519", "ml-dsa-65", "wallet"):
        fields = purpose.encode(), b"" if purpose == "wallet" else b"default", b"\0\0\0\x20"
        info = b"".join(len(field).to_bytes(4) + field for field in fields)
        assert hmac.digest(extracted, info + b"\1", "sha256").hex() == ANSWERS[purpose]
    identity, public = (
        bytes(convertbits(bech32_decode(ANSWERS[name])[1], 5, 8, False))
        for name in ("identity", "age")
    )
    assert identity == b"\1" + public + b"default"
