"""A second implementation, from docs/spec.md and the pages it links, from integer features on.

It imports nothing from biokey, and its Reed-Solomon is galois's. `second_cases` runs it on vectors.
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
from statistics import fmean, variance

import galois
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

FIELD = galois.GF(2**8, irreducible_poly=0x11D, compile="python-calculate")
MAGIC = b"biokey-helper"
DTYPES = {"|b1": "?", "|i1": "b", "<i2": "h", "<i4": "i", "<i8": "q"}
DTYPES |= {"<f2": "e", "<f4": "f", "<f8": "d"}
MEMBERS = {
    "profile": "name features intervals code min_samples population trained_on",
    "centered": "scale power strict",
    "soft-reed-solomon": "symbols spare shrink",
    "projection": "linear hidden output gain",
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


def counted(data):
    return bytes([len(data)]) + data


def masked(a, b):
    return bytes(x ^ y for x, y in zip(a, b, strict=True))


def hkdf(ikm, salt, info, length):
    prk, blocks = hmac.digest(salt, ikm, "sha256"), [b""]
    while 32 * (len(blocks) - 1) < length:
        blocks.append(hmac.digest(prk, blocks[-1] + info + bytes([len(blocks)]), "sha256"))
    return b"".join(blocks)[:length]


def derive(secret, purpose, label, n):
    return hkdf(secret, b"biokey/1", frame(purpose.encode(), label, struct.pack(">I", n)), n)


def text(form, value):
    value = unicodedata.normalize(form, value)
    kinds = {unicodedata.category(c) for c in value if not 0x1F300 <= ord(c) <= 0x1FAFF}
    need(not kinds & {"Cs", "Cn"} and len(value.encode()) <= 1024, "text")
    return value.encode()


def read_profile(data):
    first, line, arrays = data.split(b"\n", 2)
    spelling = json.dumps(json.loads(line), separators=(",", ":")).encode()
    need(first == b"biokey-profile 1" and line == spelling, "profile")

    def part(members):
        nonlocal arrays
        if kind := members.get("kind"):
            need(kind in MEMBERS and list(members)[1:] == MEMBERS[kind].split(), "profile")
            return members
        count, letter = math.prod(members["shape"]), DTYPES.get(members["dtype"])
        need(letter and (size := count * int(members["dtype"][2])) <= len(arrays), "profile")
        values, arrays = struct.unpack(f"<{count}{letter}", arrays[:size]), arrays[size:]
        return values

    profile = json.loads(line, object_hook=part)
    features, code = profile["features"], profile["code"]
    size = sum(features["mask"]) if "mask" in features else len(features["output"]["biases"])
    syndromes = code.get("symbols", 0) + code.get("spare", 0)
    need(32 <= code.get("shrink", 64) <= 64 and 2 <= profile["min_samples"] <= 100, "profile")
    need(not arrays and syndromes <= 16, "profile")
    need(not syndromes or (size % 8 == 0 and size > 8 * syndromes), "profile")
    paritysize = code["symbols"] if syndromes else 8 * code["errors"]
    return profile | {"N": size, "digest": sha256(data), "parity size": paritysize}


def fit(rule, samples, strict):
    """Each component's length, offset and enrolled hash."""
    columns = list(zip(*samples, strict=True))
    if rule["kind"] == "centered":
        v = min(1.6, max(0.1, fmean(map(variance, columns)) / 64**2))
        width = 64 * rule["scale"] * v ** rule["power"] * (rule["strict"] if strict else 1)
        length = 2 * math.floor(width / 2) + 1 + strict
        means = [round(Fraction(sum(column), len(column))) for column in columns]
        spans = [(c - length // 2, length) for c in means]
    else:
        spans = []
        for column, t in zip(columns, rule["tolerances"], strict=True):
            a, b = min(column), max(column)
            margin = ((b - a) * t + 100) // 200 if strict else ((b - a) * t + 50) // 100
            low, high = max(a - margin, 0), min(b + margin, 2**31 - 2)
            spans.append((low, high - low + 1))
    return [(length, low % length, low // length) for low, length in spans]


def shrunk(code, features):
    return [(f * code.get("shrink", 64) + 32) // 64 for f in features]


def hashed(writing, features):
    grid = zip(features, writing["lengths"], writing["offsets"], strict=True)
    return [(f - offset) // length for f, length, offset in grid]


def syndromes(vector, count):
    bits = "".join(str(h % 2) for h in vector)
    polynomial = galois.Poly(FIELD([int(byte, 2) for byte in re.findall(".{8}", bits)]))
    return bytes(polynomial(FIELD([FIELD(2) ** j for j in range(count)])).tolist())


@cache
def column(size, component, count):
    return int.from_bytes(syndromes([i == component for i in range(size)], count))


@cache
def reed_solomon(errors):
    return galois.ReedSolomon(255, 255 - 2 * errors, field=FIELD, alpha=2, c=0)


def planes(vector):
    return [list(plane) for plane in zip(*(struct.pack(">i", h) for h in vector), strict=True)]


def parity(code, vector):
    if "symbols" in code:
        return syndromes(vector, code["symbols"])
    if not code["errors"]:
        return b""
    return bytes(
        reed_solomon(code["errors"]).encode(planes(vector))[:, len(vector) :].ravel().tolist()
    )


def spare(code, vector):
    return syndromes(vector, code["symbols"] + code["spare"])[code["symbols"] :]


def listed(code, writing, features, stored):
    vector = hashed(writing, features)
    if "symbols" in code:
        return soft_list(writing, features, vector, stored)
    found, size = vector, 2 * code["errors"]
    if size:
        words = [p + list(stored[j * size : (j + 1) * size]) for j, p in enumerate(planes(vector))]
        rows = reed_solomon(code["errors"]).decode(FIELD(words)).T.tolist()
        found = [struct.unpack(">i", bytes(row))[0] for row in rows]
    moved = sum(a != b for a, b in zip(found, vector, strict=True))
    return [found] if moved <= code["errors"] and parity(code, found) == stored else []


def soft_list(writing, features, vector, stored):
    """The minimum search, and no more. A set of components is an integer's bits."""
    steps, costs, size = [], [], len(vector)
    for f, length, offset in zip(features, writing["lengths"], writing["offsets"], strict=True):
        r = (f - offset) % length
        steps.append(-1 if 2 * r + 1 < length else 1)
        costs.append(min(2 * r + 1, 2 * length - 2 * r - 1) / length)
    basis, outside = [], [0, 0]

    def reduced(syndrome, members):
        for pivot, its_members in basis:
            if syndrome ^ pivot < syndrome:
                syndrome, members = syndrome ^ pivot, members ^ its_members
        return syndrome, members

    for c in sorted(range(size), key=costs.__getitem__):
        syndrome, members = reduced(column(size, c, len(stored)), 1 << c)
        if syndrome:
            basis.append((syndrome, members))
        else:
            outside.append(members)
    _, start = reduced(int.from_bytes(masked(syndromes(vector, len(stored)), stored)), 0)
    sets = {start ^ a ^ b for a, b in combinations(outside, 2)}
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


def check_cost(memory, iterations, lanes, stage):
    need(1 <= iterations <= 16 and 1 <= lanes <= 16, stage)
    need(8 * lanes <= memory <= 2**21 and memory * iterations <= 2**22, stage)


def password(guess, passphrase):
    entries = [struct.pack(f">B{len(guess[i])}i", i, *guess[i]) for i in sorted(guess)]
    return frame(*entries, passphrase)


def argon2id(data, salt, memory, iterations, lanes, **more):
    cost = {"memory_cost": memory, "iterations": iterations, "lanes": lanes}
    return Argon2id(salt=salt, length=32, **cost, **more).derive(data)


def tag(key, data):
    return hmac.digest(derive(key, "confirm", b"", 32), data, "sha256")


def seal(body, secret, salt):
    data = MAGIC + b"\1\0" + body
    if secret is not None:
        material = derive(secret, "seal", salt, 48)
        head = MAGIC + b"\1\1" + salt + material[:16]
        data = head + ChaCha20Poly1305(material[16:]).encrypt(bytes(12), body, head)
    return data + sha256(data)


def unseal(data, secret):
    need(47 <= len(data) <= 65536 and sha256(data[:-32]) == data[-32:], "envelope")
    need(data[:14] == MAGIC + b"\1" and data[14] <= (len(data) >= 111), "envelope")
    need(data[14] == (secret is not None), "device-secret")
    if secret is None:
        return data[15:-32]
    material = derive(secret, "seal", data[15:47], 48)
    need(len(secret) == 32 and material[:16] == data[47:63], "device-secret")
    try:
        return ChaCha20Poly1305(material[16:]).decrypt(bytes(12), data[63:-32], data[:63])
    except InvalidTag:
        raise Refused("seal") from None


def parse(body):
    at = 0

    def take(size=None):
        nonlocal at
        size = take(1)[0] if size is None else size
        at += size
        need(at <= len(body), "body")
        return body[at - size : at]

    def name():
        raw = take()
        value = raw.decode(errors="ignore")
        need(value.encode() == raw and 1 <= len(raw) <= 64, "body")
        need(not re.search("[\0-\x1f\x7f-\x9f]", value), "body")
        return value

    helper = {"salt": take(32), "profile": name(), "digest": take(32), "writings": []}
    *cost, k, n, size = struct.unpack(">IBBBBH", take(10))
    check_cost(*cost, "body")
    need(1 <= k <= n <= 5 and 1 <= size <= 1024, "body")
    for _ in range(n):
        writing = {"name": name()}
        for field in ("lengths", "offsets"):
            writing[field] = struct.unpack(f">{size}I", take(4 * size))
        pairs = zip(writing["lengths"], writing["offsets"], strict=True)
        need(all(offset < length < 2**31 for length, offset in pairs), "body")
        need(all(writing["name"] != other["name"] for other in helper["writings"]), "body")
        helper["writings"].append(writing | {"parity": take()})
    helper |= {"cost": cost, "k": k, "N": size, "shared": take(), "header": body[:at]}
    helper["wraps"] = {subset: take(32) for subset in combinations(range(n), k)}
    helper |= {"claim": take(4), "tagged": body[:at], "tag": take(32)}
    need(at == len(body), "body")
    return helper


def check_profile(helper, profile):
    need(
        profile and (profile["digest"], profile["N"]) == (helper["digest"], helper["N"]), "profile"
    )
    writings = helper["writings"]
    need(all(len(w["parity"]) == profile["parity size"] for w in writings), "profile")
    shares = helper["k"] == len(writings) > 1
    need(len(helper["shared"]) == shares * profile["code"].get("spare", 0), "profile")


def confirm(helper, tries, passphrase):
    for guess in tries:
        stretched = argon2id(password(guess, passphrase), helper["salt"], *helper["cost"])
        pad = derive(stretched, "wrap", sha256(helper["header"]), 32)
        key = masked(helper["wraps"][tuple(sorted(guess))], pad)
        if hmac.compare_digest(tag(key, helper["tagged"]), helper["tag"]):
            return key
    raise Refused("confirm")
