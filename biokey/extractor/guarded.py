"""Helper data under a guard: what the client keeps, and how it asks for a try.

Whoever holds the grids can score guesses for free, so guarded helper data stores none in the
clear. It keeps them in a box under the owner's secret, and that secret in a box under the key.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cryptography.exceptions import InvalidTag

from biokey.arrays import Ints
from biokey.errors import InvalidArgument, InvalidHelper
from biokey.extractor import blinding, body
from biokey.extractor.body import Helper
from biokey.extractor.guarding import Guardian, Link, Ownership, Reply, Success
from biokey.extractor.primitives import Confidential, Malformed, Random, box, unbox


@dataclass(frozen=True, repr=False)
class Guarded(Confidential):
    """The guard of helper data whose key is known, and the right to change its record there."""

    guard: Guardian
    ownership: Ownership
    success: Success


def checked_guard(guard: object) -> Guardian:
    if guard is None:
        raise InvalidArgument("the helper data is under a guard: pass guard=Guard(its location)")
    if not isinstance(guard, Guardian):
        raise InvalidArgument(
            f"a guard is a Guard, not {type(guard).__name__}: pass Guard(invitation)"
        )
    return guard


def ask(
    guard: Guardian, samples: Sequence[tuple[Link, Mapping[int, Ints]]], passphrase: bytes
) -> Reply:
    """One try, of each link's shrunk features. The links are of one account."""
    questions = [(link, partial(blinding.question, link, expected)) for link, expected in samples]
    return guard.ask(questions, blinding.passphrase_tag(samples[0][0], passphrase))


def hidden(helper: Helper, key: bytes, ownership: Ownership, random: Random) -> Helper:
    """`helper`, with its boxes made anew from its grids."""
    secret, record = ownership.secret, ownership.link.record
    boxes = (
        box(key, "guard-owner-secret", secret, record, random),
        box(secret, "guard-grids", body.encode_grids(helper), record, random),
    )
    return replace(helper, guard=ownership.link, guard_boxes=boxes)


def ownership_of(helper: Helper, link: Link, key: bytes) -> Ownership:
    try:
        return Ownership(link, unbox(key, "guard-owner-secret", helper.guard_boxes[0], link.record))
    except InvalidTag:
        raise InvalidHelper("the helper data is malformed: its owner cannot be read") from None


def revealed(helper: Helper, ownership: Ownership) -> Helper:
    """`helper`, with its grids in memory. Storing it leaves them out again."""
    try:
        grids = unbox(ownership.secret, "guard-grids", helper.guard_boxes[1], ownership.link.record)
        return body.with_grids(helper, grids)
    except (InvalidTag, Malformed):
        raise InvalidHelper("the guarded helper data's grids are not this owner's") from None
