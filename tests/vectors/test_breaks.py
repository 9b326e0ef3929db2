"""Break the real code on purpose, one stage at a time, and see that the vectors name that stage."""

import ast
import inspect
import textwrap
from importlib import import_module

import pytest

from biokey.hashing.soft_code import parity_checks
from biokey.vectors.verify import verify
from tests.vectors.cases import FOLDER

# Each function, with changes to its source: the old text, the new, the file and the stage.
BREAKS = {
    "hashing.papers.features:_Steps.velocity": [("np.abs", "np.array", "features", "features")],
    "hashing.learned:Projection.extract": [("np.rint(", "2 + np.rint(", "features", "features")],
    "hashing.learned:CenteredIntervals.fit": [
        ("2 if strict else 1", "1", "features", "intervals"),
        ("ddof=1", "ddof=0", "features", "intervals"),
        ("np.rint", "np.floor", "features", "intervals"),
    ],
    "hashing.papers.min_max:MinMaxIntervals.fit": [
        (" + whole // 2", "", "hashing", "intervals"),
        ("FEATURE_LIMIT - 1", "FEATURE_LIMIT", "hashing", "intervals"),
    ],
    "hashing.intervals:IntervalMatrix.hash": [
        ("self.offsets", "self.offsets - 1", "hashing", "hash")
    ],
    "hashing.profile_file:loads": [(" or dumps(profile) != data", "", "hashing", "profile")],
    "hashing.soft_code:_syndromes": [("& 1)", "& 1, bitorder='little')", "enrolling", "parity")],
    "hashing.papers.code:_planes": [('">i4"', '"<i4"', "enrolling", "parity")],
    "hashing.joint:_add_spares": [("total ^=", "total |=", "enrolling", "parity")],
    "hashing.soft_code:SoftCode.expected": [(" + 32", "", "decoding", "decode")],
    "hashing.ordered_statistics:likeliest_flips": [("totals += own\n", "\n", "decoding", "decode")],
    "hashing.soft_code:SoftCode.decode": [
        ("place < 0", "place <= 0", "decoding", "decode"),
        ("1 - np.abs(place)", "np.ones(len(place))", "decoding", "decode"),
    ],
    "hashing.papers.code:ComponentCode.decode": [("<= self.errors", "<= 99", "decoding", "decode")],
    "hashing.joint:decode": [
        ("if shared:", "if False:", "decoding", "decode"),
        ("c: sum(", "c: -sum(", "decoding", "decode"),
    ],
    "extractor.reproduction:candidates": [
        ("CANDIDATES *", "3 *", "decoding", "confirm"),
        ("CANDIDATES *", "5 *", "decoding", "confirm"),
    ],
    "extractor.reproduction:features_of": [("< helper.require", "< 0", "decoding", "writings")],
    "extractor.reproduction:profile_of": [
        ("(name, helper.profile_digest)", "(name, profile.digest)", "tampering", "profile"),
    ],
    "extractor.helper:Helper.header": [("self.require, len", "1, len", "enrolling", "body")],
    "extractor.helper:Helper.tagged": [(" + self.claim", "", "tampering", "confirm")],
    "extractor.helper:parse_body": [
        ("if reader.rest", "if False", "tampering", "body"),
        ("<= MAX_WRITINGS", "<= 6", "tampering", "body"),
    ],
    "extractor.helper:_Reader.writing": [("o < n", "o <= n", "tampering", "body")],
    "extractor.stretch:Stretch.__post_init__": [("<= MAX_LANES", "<= 17", "enrolling", "cost")],
    "extractor.stretch:Stretch.apply": [("=self.lanes", "=1", "enrolling", "stretch")],
    "extractor.lock:passphrase_bytes": [("NFKD", "NFC", "enrolling", "text")],
    "extractor.lock:password": [
        ("bytes([i]) + ", "", "enrolling", "stretch"),
        (", passphrase)", ")", "enrolling", "stretch"),
    ],
    "extractor.lock:_pad": [("helper.header()", "helper.salt", "enrolling", "lock")],
    "extractor.lock:_claim_pad": [("helper.salt", "b''", "enrolling", "lock")],
    "extractor.lock:try_unlock": [("if bytes_eq(", "if 1 or bytes_eq(", "tampering", "confirm")],
    "extractor.seal:seal_with_salt": [("body, data)", "body, None)", "enrolling", "seal")],
    "extractor.seal:unseal": [
        ("sha256(data) != checksum", "False", "tampering", "envelope"),
        ("version != VERSION", "False", "tampering", "envelope"),
        ("if not bytes_eq", "if 0 and bytes_eq", "tampering", "device-secret"),
        (
            "    if not sealed:",
            "    if not sealed:\n        return data[start:]\n    if 0:",
            "tampering",
            "device-secret",
        ),
    ],
    "extractor.primitives:derive": [(", length.to_bytes(4)", "", "primitives", "keys")],
    "extractor.keys:Keys.for_purpose": [("NFC", "NFKD", "primitives", "keys")],
    "extractor.keys:Keys.ed25519": [('"ed25519"', '"x25519"', "primitives", "keys")],
    "extractor.keys:check_length": [("MIN_LENGTH <=", "1 <=", "primitives", "length")],
    "keystore.format:device_id_of": [("fingerprint, 16", "b'', 16", "frozen", "device-secret")],
    "keystore.slots:slot_key": [("keystore-slot", "keystore", "frozen", "vault")],
    "keystore.phrase:decode": [("!= _checksum(payload)", "< 0", "keystores", "phrase")],
}


@pytest.fixture(autouse=True)
def _no_broken_cache():
    yield
    parity_checks.cache_clear()


@pytest.mark.parametrize(
    ("where", "old", "new", "file", "stage"),
    [(where, *change) for where, changes in BREAKS.items() for change in changes],
)
def test_the_vectors_catch_it(monkeypatch, where, old, new, file, stage):
    module, _, path = where.partition(":")
    function = import_module(f"biokey.{module}")
    for name in path.split("."):
        function = getattr(function, name)
    source = textwrap.dedent(inspect.getsource(function))
    assert old in source
    broken = compile(ast.parse(source.replace(old, new, 1)), where, "exec")
    # Replacing the code itself reaches every module that has imported the function.
    (code,) = (c for c in broken.co_consts if getattr(c, "co_name", "") == function.__name__)
    monkeypatch.setattr(function, "__code__", code)
    assert stage in {outcome.stage for outcome in verify(FOLDER / f"{file}.json")}
