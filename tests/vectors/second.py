"""A second implementation, from docs/spec.md: the notation, profiles, grids and codes.

Neither it nor the other `second` modules import anything from biokey.
"""

import hashlib
import hmac
import json
import math
import re
import struct
import unicodedata
from fractions import Fraction
from functools import cache, reduce
from itertools import combinations, product
from pathlib import Path
from statistics import fmean, variance

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

PROFILES = Path(__file__).parents[2] / "biokey" / "hashing"
DTYPES = {"|b1": "?", "|i1": "b", "<i2": "h", "<i4": "i", "<i8": "q"}
DTYPES |= {"<f2": "e", "<f4": "f", "<f8": "d"}
MEMBERS = {
    "profile": "name features intervals code min_samples population trained_on",
    "centered": "scale power strict",
    "even-centered": "scale power strict",
    "soft-reed-solomon": "symbols spare shrink",
    "projection": "linear hidden output gain",
    "movement-projection": "linear hidden output gain",
    "pressure-projection": "linear hidden output gain",
    "layer": "weights scales biases",
    "population": "shares means roots trust margin",
    "paper-features": "mask",
    "min-max": "tolerances",
    "whole-components": "errors",
}


class Refused(Exception):
    """Its argument is the stage."""


def need(condition, stage):
    if not condition:
        raise Refused(stage)


def sha256(data):
    return hashlib.sha256(data).digest()


def frame(*fields):
    return b"".join(struct.pack(">I", len(field)) + field for field in fields)


def unframe(data, stage, count=None):
    found = []
    while data:
        size = int.from_bytes(data[:4])
        need(len(data) >= 4 + size, stage)
        found.append(data[4 : 4 + size])
        data = data[4 + size :]
    need(count in (None, len(found)), stage)
    return found


def table(rows):
    return frame(*(field for row in rows for field in row))


def rows_of(data, width, stage):
    found = unframe(data, stage)
    need(len(found) % width == 0, stage)
    return [found[start : start + width] for start in range(0, len(found), width)]


def pack(letter, values):
    return struct.pack(f">{len(values)}{letter}", *values)


def unpack(letter, data, stage, count=None):
    found, rest = divmod(len(data), struct.calcsize(letter))
    need(not rest and count in (None, found), stage)
    return list(struct.unpack(f">{found}{letter}", data))


def flag(data, stage):
    need(data in (b"\0", b"\1"), stage)
    return data == b"\1"


def checksummed(data):
    return data + sha256(data)


def mac(key, data):
    return hmac.digest(key, data, "sha256")


def masked(a, b):
    return bytes(x ^ y for x, y in zip(a, b, strict=True))


def hkdf(ikm, salt, info, length):
    prk, blocks = mac(salt, ikm), [b""]
    while 32 * (len(blocks) - 1) < length:
        blocks.append(mac(prk, blocks[-1] + info + bytes([len(blocks)])))
    return b"".join(blocks)[:length]


def derive(secret, purpose, label=b"", n=32):
    return hkdf(secret, b"biokey/1", frame(purpose.encode(), label, struct.pack(">I", n)), n)


def box(secret, purpose, plain, context, random):
    salt = random(32)
    return salt + AESGCM(derive(secret, purpose, salt)).encrypt(bytes(12), plain, context)


def unbox(secret, purpose, boxed, context, stage):
    try:
        return AESGCM(derive(secret, purpose, boxed[:32])).decrypt(bytes(12), boxed[32:], context)
    except InvalidTag:
        raise Refused(stage) from None


def text(form, value):
    value = unicodedata.normalize(form, value)
    kinds = {unicodedata.category(c) for c in value if not 0x1F300 <= ord(c) <= 0x1FAFF}
    need(not kinds & {"Cs", "Cn"} and len(value.encode()) <= 1024, "text")
    return value.encode()


def name_in(data, stage, limit=1024):
    value = data.decode(errors="ignore")
    need(value.encode() == data and 1 <= len(data) <= limit, stage)
    need(not re.search("[\0-\x1f\x7f-\x9f]", value), stage)
    return value


def read_profile(data):
    first, line, arrays = data.split(b"\n", 2)
    spelling = json.dumps(json.loads(line), separators=(",", ":")).encode()
    need(first == b"biokey-profile 1" and line == spelling, "profile")

    def part(members):
        nonlocal arrays
        if kind := members.get("kind"):
            optional = ["with_pressure"] * (kind == "profile" and "with_pressure" in members)
            need(list(members)[1:] == MEMBERS.get(kind, "").split() + optional, "profile")
            return _sized(members) | {"digest": sha256(data)} if kind == "profile" else members
        count, letter = math.prod(members["shape"]), DTYPES.get(members["dtype"])
        need(letter and (size := count * int(members["dtype"][2])) <= len(arrays), "profile")
        values, arrays = struct.unpack(f"<{count}{letter}", arrays[:size]), arrays[size:]
        return values

    profile = json.loads(line, object_hook=part)
    need(not arrays, "profile")
    return profile


def _sized(profile):
    features, code = profile["features"], profile["code"]
    size = sum(features["mask"]) if "mask" in features else len(features["output"]["biases"])
    count = code.get("symbols", 0) + code.get("spare", 0)
    need(32 <= code.get("shrink", 64) <= 64 and 2 <= profile["min_samples"] <= 100, "profile")
    need(not count or (count <= 16 and size % 8 == 0 and size > 8 * count), "profile")
    return profile | {"N": size, "parity size": code["symbols"] if count else 8 * code["errors"]}


@cache
def built_in():
    found = (read_profile(path.read_bytes()) for path in PROFILES.glob("*/*.profile"))
    return {profile["name"]: profile for profile in found}


def variant(profile, channels):
    if not channels:
        return profile
    need(list(channels) == ["pressure"] and "with_pressure" in profile, "profile")
    return profile["with_pressure"]


def fit(rule, samples, strict):
    """The grid, and the enrolled vector."""
    columns = list(zip(*samples, strict=True))
    if "scale" in rule:
        v = min(1.6, max(0.1, fmean(map(variance, columns)) / 64**2))
        width = 64 * rule["scale"] * v ** rule["power"] * (rule["strict"] if strict else 1)
        length = 2 * math.floor(width / 2) + 1 + (strict or rule["kind"] == "even-centered")
        means = [round(Fraction(sum(column), len(column))) for column in columns]
        spans = [(c - length // 2, length) for c in means]
    else:
        spans = []
        for column, t in zip(columns, rule["tolerances"], strict=True):
            a, b = min(column), max(column)
            margin = ((b - a) * t + 100) // 200 if strict else ((b - a) * t + 50) // 100
            low, high = max(a - margin, 0), min(b + margin, 2**31 - 2)
            spans.append((low, high - low + 1))
    return {
        "lengths": [length for _, length in spans],
        "offsets": [low % length for low, length in spans],
        "vector": [low // length for low, length in spans],
    }


def shrunk(code, features):
    return [(f * code.get("shrink", 64) + 32) // 64 for f in features]


def hashed(writing, features):
    grid = zip(features, writing["lengths"], writing["offsets"], strict=True)
    return [(f - offset) // length for f, length, offset in grid]


def times(a, b):
    """The product in GF(256)."""
    total = 0
    for bit in range(8):
        total ^= a * (b >> bit & 1)
        a = a << 1 ^ 0x11D * (a >> 7)
    return total


def powers(count):
    return [reduce(times, [2] * j, 1) for j in range(count)]


def syndromes(vector, count):
    bits = "".join(str(h % 2) for h in vector)
    coefficients = [int(byte, 2) for byte in re.findall(".{8}", bits)]
    return bytes(reduce(lambda p, c, x=x: times(p, x) ^ c, coefficients) for x in powers(count))


def remainder(plane, size):
    divisor, rest = [1], [*plane, *bytes(size)]
    for root in powers(size):
        divisor = [a ^ times(b, root) for a, b in zip([*divisor, 0], [0, *divisor], strict=True)]
    for start in range(len(plane)):
        lead = rest[start]
        for i, coefficient in enumerate(divisor, start):
            rest[i] ^= times(lead, coefficient)
    return bytes(rest[len(plane) :])


def planes(vector):
    return [pack("i", vector)[j::4] for j in range(4)]


def parity(code, vector):
    if "symbols" in code:
        return syndromes(vector, code["symbols"])
    return b"".join(remainder(plane, 2 * code["errors"]) for plane in planes(vector))


def spare(code, vector):
    return syndromes(vector, code["symbols"] + code["spare"])[code["symbols"] :]


class Span:
    """Sums of columns over GF(2). A column, and a set of columns, is an integer's bits."""

    def __init__(self, columns):
        """`outside` gets, for each column that is a sum of earlier ones, a set that sums to 0."""
        self.basis, self.outside = [], []
        for index, column in columns:
            rest, members = self.reduced(column, 1 << index)
            if rest:
                self.basis.append((rest, members))
            else:
                self.outside.append(members)

    def reduced(self, target, members=0):
        """What is left of `target`, and the set that was taken from it."""
        for pivot, its_members in self.basis:
            if target ^ pivot < target:
                target, members = target ^ pivot, members ^ its_members
        return target, members


@cache
def soft_columns(size, count):
    units = ([i == component for i in range(size)] for component in range(size))
    return [int.from_bytes(syndromes(unit, count)) for unit in units]


@cache
def plane_columns(size, count):
    """The parity of each single bit of a plane, from the lowest."""
    return [int.from_bytes(remainder((1 << i).to_bytes(size), count)) for i in range(8 * size)]


def listed(code, writing, features, stored):
    vector = hashed(writing, features)
    if "symbols" in code:
        return soft_list(writing, features, vector, stored)
    return whole_list(code, vector, stored)


def whole_list(code, vector, stored):
    """Try each set of components, and solve for their bytes in each plane."""
    size, count = len(vector), 2 * code["errors"]
    columns, wrong = plane_columns(size, count), masked(parity(code, vector), stored)
    for chosen in combinations(range(size), code["errors"]):
        span = Span((i, columns[i]) for c in chosen for i in range(8 * c, 8 * c + 8))
        solved = [span.reduced(int.from_bytes(wrong[j * count :][:count])) for j in range(4)]
        if not any(rest for rest, _ in solved):
            pairs = zip(planes(vector), solved, strict=True)
            mended = [masked(plane, flips.to_bytes(size)) for plane, (_, flips) in pairs]
            return [[int.from_bytes(row, signed=True) for row in zip(*mended, strict=True)]]
    return []


def soft_list(writing, features, vector, stored):
    """The minimum search, and no more."""
    steps, costs, size = [], [], len(vector)
    for f, length, offset in zip(features, writing["lengths"], writing["offsets"], strict=True):
        r = (f - offset) % length
        steps.append(-1 if 2 * r + 1 < length else 1)
        costs.append(min(2 * r + 1, 2 * length - 2 * r - 1) / length)
    columns = soft_columns(size, len(stored))
    span = Span((c, columns[c]) for c in sorted(range(size), key=costs.__getitem__))
    _, start = span.reduced(int.from_bytes(masked(syndromes(vector, len(stored)), stored)))
    sets = {start ^ a ^ b for a, b in combinations([0, 0, *span.outside], 2)}
    best = sorted(sets, key=lambda s: sum(costs[c] for c in range(size) if s >> c & 1))[:4]
    return [[h + steps[c] * (s >> c & 1) for c, h in enumerate(vector)] for s in best]


def guesses(code, helper, samples):
    writings = helper["writings"]
    lists = {
        i: listed(code, writings[i], samples[i], writings[i]["parity"]) for i in sorted(samples)
    }
    if len(samples) == 1:
        return [{i: vector} for i in lists for vector in lists[i]]
    found = []
    if helper["shared"]:
        for poor in lists:
            others = {i: lists[i][0] for i in lists if i != poor}
            own = reduce(masked, (spare(code, v) for v in others.values()), helper["shared"])
            longer = listed(code, writings[poor], samples[poor], writings[poor]["parity"] + own)
            found += [others | {poor: vector} for vector in longer]
    else:
        for subset in combinations(lists, helper["k"]):
            choices = product(*(lists[i] for i in subset))
            found += [dict(zip(subset, choice, strict=True)) for choice in choices]

    def score(i, vector):
        rows = zip(samples[i], vector, writings[i]["lengths"], writings[i]["offsets"], strict=True)
        squares = [((f - (o + h * n + (n - 1) / 2)) / n) ** 2 for f, h, n, o in rows]
        return math.log(math.sqrt(fmean(squares)) + 0.001)

    unique = [guess for n, guess in enumerate(found) if guess not in found[:n]]
    return sorted(unique, key=lambda guess: sum(score(*entry) for entry in guess.items()))[:8]


def shared_parity(code, k, vectors):
    if "symbols" in code and k == len(vectors) > 1:
        return reduce(masked, (spare(code, vector) for vector in vectors))
    return b""
