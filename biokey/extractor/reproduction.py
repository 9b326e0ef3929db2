"""Getting the keys back from a new sample."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

from biokey.arrays import Ints
from biokey.errors import InvalidArgument, InvalidHelper, InvalidInk, InvalidProfile, NoMatch
from biokey.extractor.body import MAX_NAME, Helper
from biokey.extractor.helper import Context, open_helper
from biokey.extractor.keys import Keys
from biokey.extractor.lock import read_notes, try_unlock
from biokey.extractor.notes import FORMAT1_SAMPLES
from biokey.extractor.opened import Match, Sample, hand_of, matrix_of
from biokey.extractor.passphrase import passphrase_bytes
from biokey.extractor.primitives import clean_name
from biokey.hashing import joint
from biokey.hashing.profile import Profile
from biokey.hashing.registry import BUILT_IN, ProfileLike, load_profile
from biokey.ink.model import Ink

Inks: TypeAlias = Ink | Mapping[str, Ink]  # One sample, or one for each named writing.

# Each candidate costs one Argon2id call, so this is also the price of a failed unlock.
CANDIDATES = 4


def reproduce(
    helper: bytes,
    ink: Inks,
    *,
    device_secret: bytes | None,
    passphrase: str | None = "",
    profile: ProfileLike = None,
    context: Context = b"",
) -> Keys:
    """The enrolled keys, from one new sample, or from one for each named writing.

    Raises `NoMatch` if the handwriting or the passphrase is wrong: a wrong key is never returned.
    `profile` is needed only if the enrollment used one that is not built in.
    """
    return match(
        helper,
        ink,
        device_secret=device_secret,
        passphrase=passphrase,
        profile=profile,
        context=context,
    ).keys


def match(
    helper: bytes,
    ink: Inks,
    *,
    device_secret: bytes | None,
    passphrase: str | None = "",
    profile: ProfileLike = None,
    context: Context = b"",
) -> Match:
    """As `reproduce`, for a caller that goes on to change the helper data."""
    opened = open_helper(helper, device_secret, context)
    profile, secret = profile_of(opened, profile), passphrase_bytes(passphrase)
    samples = samples_of(opened, profile, ink)
    key, vectors = search(opened, profile, {i: s.features for i, s in samples.items()}, secret)
    found = Match(
        data=bytes(helper),
        helper=opened,
        profile=profile,
        key=key,
        notes=read_notes(opened, key),
        passphrase=secret,
        device_secret=device_secret,
        context=context,
        samples=samples,
        proved=tuple(sorted(vectors)),
    )
    return noted(found, vectors)


def noted(found: Match, vectors: Mapping[int, Ints]) -> Match:
    """Fill in what format 1 did not keep of these writings: their means, and their true claims."""
    hands = {}
    for i, vector in vectors.items():
        if not found.notes.hands[i].center:
            matrix = matrix_of(found.helper.writings[i])
            bits = found.profile.claim(matrix, vector, [found.samples[i].ink])
            hands[i] = hand_of(matrix, vector, FORMAT1_SAMPLES, bits)
    return replace(found, notes=found.notes.with_hands(hands)) if hands else found


def search(
    helper: Helper, profile: Profile, features: Mapping[int, Ints], passphrase: bytes = b""
) -> tuple[bytes, dict[int, Ints]]:
    """The key and the corrected hash vectors, from the features of writings given by index."""
    for vectors in candidates(helper, profile, features):
        key = try_unlock(helper, vectors, passphrase)
        if key is not None:
            return key, vectors
    raise NoMatch(f"the handwriting {'or the passphrase ' if passphrase else ''}does not match")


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


def profile_of(helper: Helper, given: ProfileLike) -> Profile:
    """The profile that the helper data names, for its channels, checked by digest and by size."""
    name = helper.profile_name
    # A name read from stored data is never taken as a path.
    if given is None and name not in BUILT_IN:
        raise InvalidProfile(f"the helper data needs the profile {name!r}, which is not built in")
    profile = load_profile(name if given is None else given)
    if (profile.name, profile.digest) != (name, helper.profile_digest):
        raise InvalidProfile(f"the helper data needs another profile, named {name!r}")
    profile = profile.using(helper.channels)
    size = len(profile.features.names)
    sizes = size, size, profile.code.parity_size(size)
    shared = joint.shared_size(profile.code, helper.require, len(helper.writings))
    if len(helper.shared_parity) != shared or any(
        (len(w.lengths), len(w.offsets), len(w.parity)) != sizes for w in helper.writings
    ):
        raise InvalidHelper("the helper data is malformed: its sizes are not its profile's")
    return profile


def samples_of(helper: Helper, profile: Profile, ink: Inks) -> dict[int, Sample]:
    """The given ink and its features, by the index of the writing that each is meant for."""
    names = [writing.name for writing in helper.writings]
    needed = f"{helper.require} of these writings: {', '.join(names)}"

    def sample(given: object) -> Sample:
        return Sample(checked(given), profile.features.extract(checked(given)))

    if not isinstance(ink, Mapping):
        if helper.require > 1:
            raise InvalidArgument(f"give the samples by name: this needs {needed}")
        return dict.fromkeys(range(len(names)), sample(ink))
    given = {writing_name(name): each for name, each in ink.items()}
    if unknown := given.keys() - set(names):
        raise InvalidArgument(f"no writing is named {min(unknown)!r}: this needs {needed}")
    if len(given) < helper.require:
        raise InvalidArgument(f"too few writings: this needs {needed}")
    return {names.index(name): sample(given[name]) for name in given}


def writing_name(name: str) -> str:
    return clean_name(name, "writing's name", MAX_NAME)


def checked(sample: object) -> Ink:
    if not isinstance(sample, Ink):
        raise InvalidInk(
            f"a sample is an Ink, not {type(sample).__name__}: use read_ink or Ink.from_strokes"
        )
    return sample
