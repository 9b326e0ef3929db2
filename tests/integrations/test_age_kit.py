"""The age test kit (C2SP's CCTV, `cctv-age` on npm). AGE_TEST_KIT names the package's folder."""

import hashlib
import io
import json
import os
import subprocess
import zlib
from base64 import b64decode
from collections import Counter
from pathlib import Path

import pytest
from bech32 import bech32_decode, convertbits
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from biokey.integrations import age

DUMP = """
const kit = Object.entries(await import(process.argv[1]));
console.log(JSON.stringify(kit.map(([name, data]) => [name, Buffer.from(data).toString("base64")])))
"""
OUTCOMES = {"success": None, "no match": age.NotARecipient}  # Any other is InvalidCiphertext.


@pytest.fixture(scope="module")
def vectors():
    if not os.environ.get("AGE_TEST_KIT"):
        pytest.skip("needs the age test kit, which .ci/run installs and names in AGE_TEST_KIT")
    module = Path(os.environ["AGE_TEST_KIT"], "index.js").resolve().as_uri()
    dumped = subprocess.check_output(["node", "--input-type=module", "-e", DUMP, module])
    found = {}
    for name, encoded in json.loads(dumped):
        head, _, file = b64decode(encoded).partition(b"\n\n")
        fields = [line.split(": ", 1) for line in head.decode().splitlines()]
        keys = [
            X25519PrivateKey.from_private_bytes(
                bytes(convertbits(bech32_decode(v)[1], 5, 8, False))
            )
            for field, v in fields
            if field == "identity" and v.startswith("AGE-SECRET-KEY-1")
        ]
        found[name] = dict(fields), keys, zlib.decompress(file) if b"zlib" in head else file
    return found


class Trickle(io.BytesIO):
    """A pipe that gives few bytes at a time, so that reads end within lines."""

    def read(self, size):
        return super().read(min(size, 61 + self.tell() // 8))


def decrypt(source, keys):
    plain = io.BytesIO()
    try:
        age.decrypt(source, plain, *keys)
    except (age.InvalidCiphertext, age.NotARecipient) as error:
        return type(error), plain.getvalue()
    return None, plain.getvalue()


@pytest.mark.parametrize("stream", [io.BytesIO, Trickle])
def test_every_vector_gives_its_expected_result(vectors, stream):
    wrong, seen = {}, Counter()
    for name, (fields, keys, file) in vectors.items():
        error, plain = decrypt(stream(file), keys or [X25519PrivateKey.generate()])
        if not keys and ("passphrase" in fields or "identity" in fields):
            # biokey has neither passphrases nor hybrid keys for age, and must refuse these.
            right = error is not None and not plain
        else:
            seen[fields["expect"]] += 1
            right = error is OUTCOMES.get(fields["expect"], age.InvalidCiphertext)
            if fields["expect"] in ("success", "payload failure"):
                right &= hashlib.sha256(plain).hexdigest() == fields["payload"]
            else:
                right &= not plain
        if not right:
            wrong[name] = fields["expect"], error, len(plain)
    assert wrong == {}
    assert len(seen) == 6
    assert seen.total() >= 95
