"""Slots: the root, wrapped under the keys of one enrollment. Only this module needs numpy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypedDict

from biokey.extractor.strength import Strength
from biokey.keystore import format
from biokey.keystore.contents import MAX_RETIRED, Index, Retired, Slot, Vault

if TYPE_CHECKING:
    from biokey.extractor.keys import Keys
    from biokey.extractor.stretch import Stretch
    from biokey.files import StrPath
    from biokey.hashing.profile import Profile
    from biokey.ink.model import Ink

Inks: TypeAlias = "Ink | Mapping[str, Ink]"
Samples: TypeAlias = "Sequence[Ink] | Mapping[str, Sequence[Ink]]"
Build: TypeAlias = "Callable[[Samples], Draft]"
Check: TypeAlias = "Callable[[Draft, Inks], object]"
Source: TypeAlias = "Samples | Callable[[Build, Check], Draft]"
"""Samples, or a function that collects them: it may `build` many drafts, and `check` them."""


class Options(TypedDict, total=False):
    """As for `biokey.enroll`. `profile` may also be the path of a profile's file."""

    profile: Profile | StrPath | None
    min_bits: float | None
    require: int | None
    strict: bool
    stretch: Stretch


class Draft(NamedTuple):
    """An enrollment that wraps no root yet."""

    helper: bytes
    profile: bytes
    keys: Keys

    @property
    def strength(self) -> Strength:
        return self.keys.strength

    def wrap(self, name: str, root: bytes) -> Slot:
        return Slot(name, self.helper, self.profile, format.wrap_root(slot_key(self.keys), root))

    def __repr__(self) -> str:
        return "<Draft>"


class Access(NamedTuple):
    """What every slot of one keystore needs beside its handwriting."""

    helper_key: bytes
    passphrase: str
    passphrase_bits: float = 0.0

    def enroll(self, source: Source, previous: Sequence[bytes], options: Options) -> Draft:
        from biokey.extractor.enrollment import enroll
        from biokey.extractor.stretch import Stretch

        profile, embedded = _choose_profile(options.get("profile"))

        def build(samples: Samples) -> Draft:
            enrollment = enroll(
                samples,
                device_secret=self.helper_key,
                passphrase=self.passphrase,
                passphrase_bits=self.passphrase_bits,
                profile=profile,
                min_bits=options.get("min_bits"),
                require=options.get("require"),
                strict=options.get("strict", False),
                stretch=options.get("stretch", Stretch.DEFAULT),
                previous=previous,
            )
            return Draft(enrollment.helper, embedded, enrollment.keys)

        return source(build, self.reproduce) if callable(source) else build(source)

    def reproduce(self, slot: Slot | Draft, ink: Inks) -> Keys:
        from biokey.extractor.reproduction import reproduce

        return reproduce(
            slot.helper,
            ink,
            device_secret=self.helper_key,
            passphrase=self.passphrase,
            profile=embedded_profile(slot),
        )

    def rewrite(self, slot: Slot, ink: Inks, new: Access) -> Draft:
        """The same enrollment under another passphrase."""
        from biokey.extractor.changes import change_passphrase

        enrollment = change_passphrase(
            slot.helper,
            ink,
            device_secret=self.helper_key,
            passphrase=self.passphrase,
            new_passphrase=new.passphrase,
            passphrase_bits=new.passphrase_bits,
            profile=embedded_profile(slot),
        )
        return Draft(enrollment.helper, slot.profile, enrollment.keys)

    def __repr__(self) -> str:
        return "<Access>"


def slot_key(keys: Keys) -> bytes:
    return keys.for_purpose("keystore-slot")


def embedded_profile(slot: Slot | Draft) -> Profile | None:
    from biokey.hashing.profile_file import loads

    return loads(slot.profile) if slot.profile else None


def _choose_profile(choice: Profile | StrPath | None) -> tuple[Profile | None, bytes]:
    """The profile, and its file if the keystore must carry it."""
    from biokey.hashing.profile import Profile
    from biokey.hashing.profile_file import dumps
    from biokey.hashing.registry import BUILT_IN, load_profile

    if choice is None:
        return None, b""
    profile = choice if isinstance(choice, Profile) else load_profile(choice)
    built_in = profile.name in BUILT_IN and load_profile(profile.name).digest == profile.digest
    return profile, b"" if built_in else dumps(profile)


def revise(
    index: Index,
    vault: Vault,
    device_id: bytes,
    changes: Mapping[str, tuple[Slot, Strength]],
    removed: Sequence[str],
    same_grid: bool = False,
) -> tuple[Index, Vault]:
    """Add, replace and remove slots. Those that leave are retired, since old copies hold them.

    A slot that is rewritten on the `same_grid` leaks nothing new, so only its claim is kept.
    """
    live = {s.name: (s, claim) for s, claim in zip(index.slots, vault.claims, strict=True)}
    retired = list(vault.retired)
    for name, (slot, claim) in live.items():
        if name in removed or name in changes:
            helper = b"" if same_grid and name in changes else slot.helper
            retired.append(Retired(device_id, claim, helper))
    retired = list(dict.fromkeys(retired))
    while len(retired) > MAX_RETIRED:  # Forget those that bear least on the keystore's claim.
        retired.remove(max(retired, key=lambda old: (old.device_id != device_id, old.claim)))
    kept = [entry for name, entry in {**live, **changes}.items() if name not in removed]
    return (
        index._replace(slots=tuple(slot for slot, _ in kept)),
        vault._replace(claims=tuple(claim for _, claim in kept), retired=tuple(retired)),
    )
