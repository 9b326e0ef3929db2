"""Enrollment: from a few samples to helper data and keys."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from biokey.arrays import Ints
from biokey.errors import InvalidArgument, InvalidInk, WeakEnrollment
from biokey.extractor import renewal, screening
from biokey.extractor.claim import handwriting_bits, subset_bits
from biokey.extractor.helper import KEY_SIZE, MAX_WRITINGS, Helper, Writing, is_name, open_helper
from biokey.extractor.keys import Keys
from biokey.extractor.lock import claimed, lock, passphrase_bytes
from biokey.extractor.reproduction import checked, features_of, profile_of, search, writing_name
from biokey.extractor.seal import HELPER_MAGIC, check_device_secret, seal
from biokey.extractor.strength import Strength
from biokey.extractor.stretch import Stretch
from biokey.hashing import joint
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.profile import Profile
from biokey.hashing.registry import ProfileLike, load_profile
from biokey.ink.model import Ink

DEFAULT_NAME = "signature"
MAX_SAMPLES = 100


@dataclass(frozen=True)
class Enrollment:
    """`helper` is what to store. `keys` are what `reproduce` will return for it."""

    helper: bytes = field(repr=False)
    keys: Keys = field(repr=False)
    strength: Strength


def enroll(
    samples: Iterable[Ink] | Mapping[str, Iterable[Ink]],
    *,
    device_secret: bytes | None,
    passphrase: str | None = "",
    passphrase_bits: float = 0,
    profile: ProfileLike = None,
    min_bits: float | None = None,
    require: int | None = None,
    strict: bool = False,
    stretch: Stretch = Stretch.DEFAULT,
    previous: Iterable[bytes] = (),
) -> Enrollment:
    """Enroll samples of one writing (six is usual), or of up to five named writings.

    device_secret: 32 random bytes, kept apart from the helper data. `None` leaves the handwriting
        and the passphrase as the only protection, and needs an explicit `min_bits`.
    passphrase_bits: the passphrase's strength, if you know it. It counts as 0 otherwise.
    min_bits: the least `handwriting_bits` to accept. 0 also accepts trivial and odd samples.
    require: how many of the named writings unlock. By default, all.
    strict: admit fewer forgers, and the owner less often at the first try.
    previous: earlier helper data under the same device secret. Pass it when enrolling a writing
        again, so that the old and the new data together leak no more than they must.
    """
    check_device_secret(device_secret)
    if device_secret is None and min_bits is None:
        raise InvalidArgument("without a device secret, state the least strength in min_bits")
    if min_bits is not None and not min_bits >= 0:
        raise InvalidArgument("min_bits is 0 or more")
    secret = _passphrase(passphrase, passphrase_bits)
    profile = load_profile(profile)
    named = _named(samples, profile)
    require = len(named) if require is None else require
    if not isinstance(require, int) or not 1 <= require <= len(named):
        raise InvalidArgument(f"require is 1 to {len(named)}, the number of writings")

    features = {
        name: np.array([profile.features.extract(s) for s in named[name]]) for name in named
    }
    worthless = screening.screen(profile, named, features, refuse=min_bits != 0)
    earlier = [open_helper(data, device_secret) for data in previous]
    fits = [renewal.fit(profile, rows, earlier, strict=strict) for rows in features.values()]
    helper = draft(profile, stretch, require, {n: f[:2] for n, f in zip(named, fits, strict=True)})

    each = [
        0.0 if name in worthless else handwriting_bits(profile, fit.matrix, fit.vector, fit.loss)
        for name, fit in zip(named, fits, strict=True)
    ]
    bits = min(subset_bits([each[i] for i in s], helper.shared_parity) for s in helper.subsets)
    if min_bits is not None and bits < min_bits:
        raise WeakEnrollment(
            f"the handwriting protects {bits:.1f} bits, under the {min_bits:g} asked for: "
            "write something longer, or add a second writing"
        )
    key = secrets.token_bytes(KEY_SIZE)
    strength = Strength(bits, passphrase_bits)
    return _finish(helper, key, [fit.vector for fit in fits], secret, strength, device_secret)


def change_passphrase(
    helper: bytes,
    ink: Ink | Mapping[str, Ink],
    *,
    device_secret: bytes | None,
    passphrase: str | None,
    new_passphrase: str | None,
    passphrase_bits: float = 0,
    profile: ProfileLike = None,
) -> Enrollment:
    """The same grid, parity and keys under another passphrase. It needs every writing, once.

    A copy of the old helper data still opens with the old passphrase.
    """
    secret = _passphrase(new_passphrase, passphrase_bits)
    opened = open_helper(helper, device_secret)
    profile = profile_of(opened, profile)
    features = features_of(opened, profile, ink)
    if len(features) < len(opened.writings):
        raise InvalidArgument("changing the passphrase needs a sample of every writing")
    key, vectors = search(opened, profile, features, passphrase)
    # Each further writing is confirmed in turn, beside writings that are known to be right.
    for i in sorted(features.keys() - vectors.keys()):
        known = {j: features[j] for j in list(vectors)[: opened.require - 1]}
        vectors |= search(opened, profile, known | {i: features[i]}, passphrase)[1]
    strength = claimed(opened, key, sealed=True)._replace(passphrase_bits=passphrase_bits)
    ordered = [vectors[i] for i in sorted(vectors)]
    return _finish(opened, key, ordered, secret, strength, device_secret)


def draft(
    profile: Profile,
    stretch: Stretch,
    require: int,
    writings: Mapping[str, tuple[IntervalMatrix, Ints]],
) -> Helper:
    """Helper data with its interval matrices and parity, for `lock` to complete."""
    stored = tuple(
        Writing(name, tuple(m.lengths.tolist()), tuple(m.offsets.tolist()), profile.code.parity(v))
        for name, (m, v) in writings.items()
    )
    shared = joint.shared_parity(profile.code, require, [v for _, v in writings.values()])
    return Helper(b"", profile.name, profile.digest, stretch, require, stored, shared)


def _finish(
    helper: Helper,
    key: bytes,
    vectors: Sequence[Ints],
    passphrase: bytes,
    strength: Strength,
    device_secret: bytes | None,
) -> Enrollment:
    helper = lock(helper, key, vectors, passphrase, strength)
    strength = claimed(helper, key, sealed=device_secret is not None)
    data = seal(HELPER_MAGIC, helper.tagged() + helper.tag, device_secret)
    return Enrollment(data, Keys(key, strength), strength)


def _passphrase(passphrase: str | None, bits: float) -> bytes:
    encoded = passphrase_bytes(passphrase)
    if not 0 <= bits <= 8 * len(encoded):
        raise InvalidArgument("passphrase_bits is negative, or more than the passphrase can hold")
    return encoded


def _named(
    samples: Iterable[Ink] | Mapping[str, Iterable[Ink]], profile: Profile
) -> dict[str, list[Ink]]:
    given = samples if isinstance(samples, Mapping) else {DEFAULT_NAME: samples}
    if not 1 <= len(given) <= MAX_WRITINGS:
        raise InvalidArgument(f"enroll 1 to {MAX_WRITINGS} writings, not {len(given)}")
    named: dict[str, list[Ink]] = {}
    for raw_name, inks in given.items():
        name = writing_name(raw_name)
        if not is_name(name) or name in named:
            raise InvalidArgument("each writing needs a name of its own: 1 to 64 bytes of text")
        if not isinstance(inks, Iterable):
            raise InvalidInk(f"give a list of samples, not one {type(inks).__name__}")
        named[name] = [checked(ink) for ink in inks]
        count = len(named[name])
        if count < profile.min_samples:
            raise WeakEnrollment(
                f"too few samples of the {name}: {count}, and at least "
                f"{profile.min_samples} are needed (six is usual)"
            )
        if count > MAX_SAMPLES:
            raise InvalidArgument(f"too many samples of the {name}: the limit is {MAX_SAMPLES}")
    return named
