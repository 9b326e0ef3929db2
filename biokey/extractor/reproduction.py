"""Getting the keys back from a new sample."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from biokey.arrays import Ints
from biokey.errors import InvalidArgument, InvalidHelper, InvalidInk, InvalidProfile, NoMatch
from biokey.extractor.helper import Helper, Writing, open_helper
from biokey.extractor.keys import Keys
from biokey.extractor.lock import claimed, passphrase_bytes, try_unlock
from biokey.extractor.primitives import utf8
from biokey.hashing import joint
from biokey.hashing.catalog import BUILT_IN, ProfileLike, load_profile
from biokey.hashing.intervals import IntervalMatrix
from biokey.hashing.profile import Profile
from biokey.ink.model import Ink

# Each candidate costs one Argon2id call, so this is also the price of a failed unlock.
CANDIDATES = 4


def reproduce(
    helper: bytes,
    ink: Ink | Mapping[str, Ink],
    *,
    device_secret: bytes | None,
    passphrase: str | None = "",
    profile: ProfileLike = None,
) -> Keys:
    """The enrolled keys, from one new sample, or from one for each named writing.

    Raises `NoMatch` if the handwriting or the passphrase is wrong: a wrong key is never returned.
    `profile` is needed only if the enrollment used one that is not built in.
    """
    opened = open_helper(helper, device_secret)
    profile = profile_of(opened, profile)
    key, _ = search(opened, profile, features_of(opened, profile, ink), passphrase)
    return Keys(key, claimed(opened, key, sealed=device_secret is not None))


def search(
    helper: Helper, profile: Profile, features: Mapping[int, Ints], passphrase: str | None = ""
) -> tuple[bytes, dict[int, Ints]]:
    """The key and the corrected hash vectors, from the features of writings given by index."""
    secret = passphrase_bytes(passphrase)
    for vectors in candidates(helper, profile, features):
        key = try_unlock(helper, vectors, secret)
        if key is not None:
            return key, vectors
    raise NoMatch(f"the handwriting {'or the passphrase ' if secret else ''}does not match")


def candidates(
    helper: Helper, profile: Profile, features: Mapping[int, Ints]
) -> Iterator[dict[int, Ints]]:
    """The hash vectors that an unlock tries, in order."""
    readings = {
        i: joint.Reading(matrix_of(helper.writings[i]), features[i], helper.writings[i].parity)
        for i in sorted(features)
    }
    found = joint.decode(profile.code, readings, helper.require, helper.shared_parity)
    return islice(found, CANDIDATES * min(2, len(features)))


def matrix_of(writing: Writing) -> IntervalMatrix:
    return IntervalMatrix(np.array(writing.lengths, np.int64), np.array(writing.offsets, np.int64))


def profile_of(helper: Helper, given: ProfileLike) -> Profile:
    """The profile that the helper data names, checked against its digest and its sizes."""
    name = helper.profile_name
    # A name read from stored data is never taken as a path.
    if given is None and name not in BUILT_IN:
        raise InvalidProfile(f"the helper data needs the profile {name!r}, which is not built in")
    profile = load_profile(name if given is None else given)
    if (profile.name, profile.digest) != (name, helper.profile_digest):
        raise InvalidProfile(f"the helper data needs another profile, named {name!r}")
    size = len(profile.features.names)
    shared = joint.shared_size(profile.code, helper.require, len(helper.writings))
    if len(helper.shared_parity) != shared or any(
        len(writing.lengths) != size or len(writing.parity) != profile.code.parity_size(size)
        for writing in helper.writings
    ):
        raise InvalidHelper("the helper data is malformed: its sizes are not its profile's")
    return profile


def features_of(helper: Helper, profile: Profile, ink: Ink | Mapping[str, Ink]) -> dict[int, Ints]:
    names = [writing.name for writing in helper.writings]
    needed = f"{helper.require} of these writings: {', '.join(names)}"
    if not isinstance(ink, Mapping):
        if len(names) > 1:
            if helper.require > 1:
                raise InvalidArgument(f"give the samples by name: this needs {needed}")
            return dict.fromkeys(range(len(names)), profile.features.extract(checked(ink)))
        ink = {names[0]: ink}
    given = {writing_name(name): sample for name, sample in ink.items()}
    if unknown := given.keys() - set(names):
        raise InvalidArgument(f"no writing is named {min(unknown)!r}: this needs {needed}")
    if len(given) < helper.require:
        raise InvalidArgument(f"too few writings: this needs {needed}")
    return {names.index(name): profile.features.extract(checked(given[name])) for name in given}


def writing_name(name: str) -> str:
    return utf8(name, "NFC", "name of a writing").decode()


def checked(sample: object) -> Ink:
    if not isinstance(sample, Ink):
        raise InvalidInk(
            f"a sample is an Ink, not {type(sample).__name__}: use read_ink or Ink.from_strokes"
        )
    return sample
