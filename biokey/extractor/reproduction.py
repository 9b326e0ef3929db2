"""Getting the keys back from a new sample."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from biokey.arrays import Ints
from biokey.errors import (
    BiokeyError,
    GuardError,
    InvalidArgument,
    InvalidHelper,
    InvalidInk,
    InvalidProfile,
    NoMatch,
)
from biokey.extractor import guarded
from biokey.extractor.body import MAX_NAME, Helper
from biokey.extractor.guarded import Guarded, checked_guard
from biokey.extractor.guarding import Guardian, Link, Success
from biokey.extractor.helper import Context, open_helper
from biokey.extractor.keys import Keys
from biokey.extractor.lock import read_notes, try_answer, try_unlock
from biokey.extractor.notes import FORMAT1_SAMPLES, Notes
from biokey.extractor.opened import Match, Sample, hand_of, matrix_of
from biokey.extractor.passphrase import passphrase_bytes
from biokey.extractor.primitives import clean_name
from biokey.hashing import joint
from biokey.hashing.profile import Profile
from biokey.hashing.registry import BUILT_IN, ProfileLike, load_profile
from biokey.ink.model import Ink

Inks: TypeAlias = Ink | Mapping[str, Ink]  # One sample, or one for each named writing.


def reproduce(
    helper: bytes,
    ink: Inks,
    *,
    device_secret: bytes | None,
    passphrase: str | None = "",
    profile: ProfileLike = None,
    context: Context = b"",
    guard: Guardian | None = None,
) -> Keys:
    """The enrolled keys, from one new sample, or from one for each named writing.

    Raises `NoMatch` if the handwriting or the passphrase is wrong: a wrong key is never returned.
    `profile` is needed only if the enrollment used one that is not built in. `guard` is needed
    only for guarded helper data, and then each call costs a try, or raises a `GuardError`.
    """
    return match(
        helper,
        ink,
        device_secret=device_secret,
        passphrase=passphrase,
        profile=profile,
        context=context,
        guard=guard,
    ).keys


def match(
    helper: bytes,
    ink: Inks,
    *,
    device_secret: bytes | None,
    passphrase: str | None = "",
    profile: ProfileLike = None,
    context: Context = b"",
    guard: Guardian | None = None,
) -> Match:
    """As `reproduce`, for a caller that goes on to change the helper data."""
    attempts = [Attempt(helper, ink, profile, context)]
    return first_match(attempts, device_secret=device_secret, passphrase=passphrase, guard=guard)[1]


class Attempt(NamedTuple):
    """Helper data, and the ink to try on it."""

    helper: bytes
    ink: Inks
    profile: ProfileLike = None
    context: Context = b""

    def __repr__(self) -> str:
        return "<Attempt>"


def first_match(
    attempts: Sequence[Attempt],
    *,
    device_secret: bytes | None,
    passphrase: str | None = "",
    guard: Guardian | None = None,
) -> tuple[int, Match]:
    """The first attempt that opens, by index. Those under one guard together cost one try.

    Ink that lacks one attempt's channels may open the next, so that error is raised only if no
    attempt could be tried at all.
    """
    secret = passphrase_bytes(passphrase)
    unopened: dict[int, Match] = {}
    errors: list[BiokeyError] = []
    for index, attempt in enumerate(attempts):
        try:
            unopened[index] = _unopened(attempt, device_secret, secret)
        except BiokeyError as error:
            errors.append(error)
            continue
        if not unopened[index].helper.guard:
            with suppress(NoMatch):
                return index, _opened_alone(unopened[index])
    if not unopened:
        raise errors[0]
    links = {i: each.helper.guard for i, each in unopened.items() if each.helper.guard}
    if not links:
        raise NoMatch(_miss(secret))
    return _opened_by_guard(checked_guard(guard), links, unopened, secret)


def _unopened(attempt: Attempt, device_secret: bytes | None, passphrase: bytes) -> Match:
    """A match in all but its key and notes."""
    helper = open_helper(attempt.helper, device_secret, attempt.context)
    profile = profile_of(helper, attempt.profile)
    data, samples = bytes(attempt.helper), samples_of(helper, profile, attempt.ink)
    return Match(
        data,
        helper,
        profile,
        b"",
        Notes((), 0),
        passphrase,
        device_secret,
        attempt.context,
        samples,
    )


def _opened_alone(found: Match) -> Match:
    features = {i: sample.features for i, sample in found.samples.items()}
    key, vectors = search(found.helper, found.profile, features, found.passphrase)
    notes = read_notes(found.helper, key)
    return noted(replace(found, key=key, notes=notes, proved=tuple(sorted(vectors))), vectors)


def _opened_by_guard(
    guard: Guardian, links: Mapping[int, Link], unopened: Mapping[int, Match], passphrase: bytes
) -> tuple[int, Match]:
    if len({link.client_key for link in links.values()}) > 1:
        raise InvalidArgument("one try cannot span two accounts at a guard")
    samples = [(link, _expected(unopened[index])) for index, link in links.items()]
    reply = guarded.ask(guard, samples, passphrase)
    for (index, link), answers in zip(links.items(), reply.answers, strict=True):
        found = unopened[index]
        tried = (try_answer(found.helper, answer, passphrase) for answer in answers)
        if opened := next(filter(None, tried), None):
            key, proved = opened
            ownership, success = guarded.ownership_of(found.helper, link, key), Success()
            # The key is known, whatever becomes of the guard now. The next success clears this try.
            with suppress(GuardError):
                success = guard.confirm(ownership, reply.receipt)
            helper = guarded.revealed(found.helper, ownership)
            found = replace(found, helper=helper, key=key, notes=read_notes(helper, key))
            return index, replace(found, proved=proved, guarded=Guarded(guard, ownership, success))
    lacking = "" if all(reply.answers) else ", or is for a slot that the guard no longer holds"
    raise reply.standing.miss(_miss(passphrase) + lacking)


def _expected(found: Match) -> dict[int, Ints]:
    return {i: found.profile.code.expected(each.features) for i, each in found.samples.items()}


def _miss(passphrase: bytes) -> str:
    return f"the handwriting {'or the passphrase ' if passphrase else ''}does not match"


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
    raise NoMatch(_miss(passphrase))


def candidates(
    helper: Helper, profile: Profile, features: Mapping[int, Ints]
) -> Iterator[dict[int, Ints]]:
    """The hash vectors that an unlock tries, in order."""
    readings = {
        i: joint.Reading(matrix_of(helper.writings[i]), features[i], helper.writings[i].parity)
        for i in sorted(features)
    }
    return joint.candidates(profile.code, readings, helper.require, helper.shared_parity)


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
    if helper.guard:  # Its grids are with the guard, which checks their sizes.
        return profile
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
