"""One case's inputs. A file may be anyone's, so a field of the wrong type is never coerced."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from biokey.arrays import Ints
from biokey.extractor.stretch import Stretch
from biokey.hashing.intervals import FEATURE_LIMIT, IntervalMatrix
from biokey.hashing.profile import Profile
from biokey.hashing.profile_file import loads
from biokey.hashing.registry import BUILT_IN, load_profile
from biokey.ink.model import Ink


@dataclass(frozen=True)
class Given:
    fields: Mapping[str, Any]
    file: Mapping[str, Any]  # For its tables of profiles and inks.

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def part(self, fields: Mapping[str, Any]) -> Given:
        return replace(self, fields=fields)

    def data(self, name: str) -> bytes:
        return bytes.fromhex(self[name])

    def device_secret(self) -> bytes | None:
        return None if self["deviceSecret"] is None else self.data("deviceSecret")

    def ints(self, name: str) -> Ints:
        values = np.array(self[name])
        if values.dtype.kind != "i" or max(-int(values.min()), values.max()) > FEATURE_LIMIT:
            raise ValueError(f"{name} must hold 32-bit integers")
        return values.astype(np.int64)

    def matrix(self) -> IntervalMatrix:
        lengths, offsets = self.ints("lengths"), self.ints("offsets")
        if not ((offsets >= 0) & (offsets < lengths)).all():
            raise ValueError("each offset must lie below its length")
        return IntervalMatrix(lengths, offsets)

    def stretch(self) -> Stretch:
        return Stretch(self["memory"], self["iterations"], self["lanes"])

    def ink(self, name: str) -> Ink:
        ink = self.file["inks"][name]
        return Ink.from_strokes(ink["strokes"], ink["channels"])

    def profile(self, name: str) -> Profile:
        """A built-in profile, or one from the file's table. A name is never a path."""
        if name in BUILT_IN:
            return load_profile(name)
        return loads(bytes.fromhex(self.file["profiles"][name]))
