"""A profile as bytes: a magic line, one line of JSON, then its arrays. Nothing in it is code."""

from __future__ import annotations

import json
from dataclasses import fields, is_dataclass
from math import isfinite, prod
from typing import Any

import numpy as np

from biokey.errors import InvalidProfile
from biokey.hashing.learned import CenteredIntervals, Layer, Projection
from biokey.hashing.population import Population
from biokey.hashing.profile import Profile
from biokey.hashing.soft_code import SoftCode

MAGIC = b"biokey-profile 1\n"
MAX_SIZE = 8 * 1024 * 1024
MAX_HEADER = 64 * 1024
DTYPES = ("|b1", "|i1", "<i2", "<i4", "<i8", "<f2", "<f4", "<f8")
_SCALARS = {"int": (int,), "float": (int, float), "str": (str,), "bool": (bool,)}


def dumps(profile: Profile) -> bytes:
    blobs: list[bytes] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            dtype = value.dtype.newbyteorder("<")
            blobs.append(value.astype(dtype).tobytes())
            return {"dtype": dtype.str, "shape": value.shape}
        if is_dataclass(value):
            stored = {f.name: plain(getattr(value, f.name)) for f in fields(value)}
            return {"kind": getattr(value, "kind", "profile")} | stored
        return value

    header = json.dumps(plain(profile), separators=(",", ":"), allow_nan=False)
    return MAGIC + header.encode() + b"\n" + b"".join(blobs)


def loads(data: bytes) -> Profile:
    if len(data) > MAX_SIZE:
        raise InvalidProfile(f"a profile has at most {MAX_SIZE} bytes")
    end = data.find(b"\n", len(MAGIC), MAX_HEADER)
    if not data.startswith(MAGIC) or end < 0:
        raise InvalidProfile("this is not a biokey profile, or not of a version that can be read")
    rest = memoryview(data)[end + 1 :]

    def build(value: dict[str, Any]) -> object:
        nonlocal rest
        if "kind" in value:
            return _part(value.pop("kind"), value)
        if value["dtype"] not in DTYPES or not all(
            type(n) is int and 0 <= n <= MAX_SIZE for n in value["shape"]
        ):
            raise ValueError
        array = np.frombuffer(rest, value["dtype"], prod(value["shape"]))
        rest = rest[array.nbytes :]
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError
        return array.reshape(value["shape"])

    try:
        profile = json.loads(data[len(MAGIC) : end], object_hook=build)
        # One profile has one spelling, and so one digest.
        if not isinstance(profile, Profile) or dumps(profile) != data:
            raise ValueError
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise InvalidProfile("the profile is damaged") from None
    return profile


def _part(kind: str, values: dict[str, Any]) -> object:
    known: dict[str, Any] = {"profile": Profile}
    known |= {c.kind: c for c in (Layer, Projection, CenteredIntervals, SoftCode, Population)}
    if kind not in known:
        from biokey.hashing.papers.profiles import PARTS

        known |= {c.kind: c for c in PARTS}
    for field in fields(known[kind]):
        value = values[field.name]
        if type(value) not in _SCALARS.get(str(field.type), (type(value),)):
            raise TypeError
        if isinstance(value, float) and not isfinite(value):
            raise ValueError
    return known[kind](**{k: tuple(v) if isinstance(v, list) else v for k, v in values.items()})
