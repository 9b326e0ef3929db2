"""The keystore's facade: making one, opening one, and unlocking it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Unpack, cast

from biokey import keystore
from biokey.errors import NoMatch
from biokey.files import StrPath
from biokey.keystore import phrase as phrases
from biokey.keystore.contents import Slot
from biokey.keystore.devices import DeviceSecret
from biokey.keystore.errors import NeedsGuard
from biokey.keystore.locked import LockedKeystore, find_slot
from biokey.keystore.options import GuardChoice, Inks, SampleSource, SlotOptions
from biokey.keystore.repository import Announce, Repository
from biokey.keystore.storage import Where

if TYPE_CHECKING:
    from biokey.guard.client import Guard
    from biokey.keystore.creation import FirstSlot, Origin, Recoverable
    from biokey.keystore.pairing import Parcel
    from biokey.keystore.unlocked import Unlocked


class Keystore(LockedKeystore):
    """A random root secret that handwriting opens. Opening one authenticates its every byte.

    path: a file's path, or a `Storage`. By default BIOKEY_KEYSTORE, or the platform's usual place.
    device_secret: a file's path, 32 bytes, or a `DeviceSecretProvider`. By default
        BIOKEY_DEVICE_SECRET, or the system's keychain.
    fingerprint: that of the root which the caller expects.
    guard: the client for its guard, if that needs headers or its own TLS settings.
    """

    def __init__(
        self,
        path: Where = None,
        *,
        device_secret: DeviceSecret = None,
        fingerprint: str | None = None,
        guard: Guard | None = None,
    ) -> None:
        client = None if guard is None else keystore.guarding.client(guard)
        super().__init__(Repository(path, device_secret), client)
        self._repository.load(fingerprint)

    @staticmethod
    def check_new(path: Where = None, *, device_secret: DeviceSecret = None) -> None:
        """Raise, before anyone writes, what `create` would raise for these places."""
        keystore.creation.new_root(Repository(path, device_secret))

    @staticmethod
    def create(
        samples: SampleSource,
        path: Where = None,
        *,
        device_secret: DeviceSecret = None,
        passphrase: str = "",
        passphrase_bits: float = 0.0,
        slot: str = "main",
        learn: bool = True,
        guard: Guard | str | None = None,
        on_phrase: Callable[[str], None] | None = None,
        **options: Unpack[SlotOptions],
    ) -> Unlocked:
        """Make a keystore and its device secret. Neither ever replaces an existing one.

        `on_phrase` gets the recovery phrase when only the last step is left. If it raises, no
        file is saved. A `Storage` has no such step, so there it is called after the save.
        `guard` is an invitation, or a `Guard`, which then limits the tries.
        """
        repository = Repository(path, device_secret)
        origin = keystore.creation.new_root(repository)
        first = keystore.creation.FirstSlot(
            slot, samples, passphrase, passphrase_bits, options, guard
        )
        announce = (lambda: on_phrase(phrases.encode(origin.root))) if on_phrase else None
        return _establish(repository, origin, first, learn, announce)

    @staticmethod
    def check_recovery(
        phrase: str,
        path: Where = None,
        *,
        backup: StrPath | bytes | None = None,
        device_secret: DeviceSecret = None,
        fingerprint: str | None = None,
    ) -> Recoverable:
        """Say, before anyone writes, what `recover` would restore, or raise what it would."""
        repository = Repository(path, device_secret)
        return keystore.creation.Recoverable.of(
            keystore.creation.from_phrase(repository, phrase, backup, fingerprint)
        )

    @staticmethod
    def recover(
        phrase: str,
        samples: SampleSource,
        path: Where = None,
        *,
        backup: StrPath | bytes | None = None,
        device_secret: DeviceSecret = None,
        fingerprint: str | None = None,
        passphrase: str = "",
        passphrase_bits: float = 0.0,
        slot: str = "main",
        learn: bool | None = None,
        guard: GuardChoice = ...,
        **options: Unpack[SlotOptions],
    ) -> Unlocked:
        """Rebuild the keystore of a phrase, with one new slot and a new device secret.

        Every derived key is the same. Stored secrets and labels come from the keystore at `path`
        and from `backup`, a path or a keystore's bytes. Neither needs its device secret. A
        keystore with another root is never replaced.

        `guard` is a new invitation, or None for no guard. By default, a recovery on a guarded
        keystore's own machine stays with that guard, and ends its lock. Where it cannot, the
        recovery still works, without a guard, and `notices` say so.
        """
        repository = Repository(path, device_secret)
        origin = keystore.creation.from_phrase(repository, phrase, backup, fingerprint)
        first = keystore.creation.FirstSlot(
            slot, samples, passphrase, passphrase_bits, options, guard
        )
        return _establish(repository, origin, first, learn)

    @staticmethod
    def check_join(
        parcel: Parcel, path: Where = None, *, device_secret: DeviceSecret = None
    ) -> Recoverable:
        """Say, before anyone writes, what `join` would replace, or raise what it would."""
        repository = Repository(path, device_secret)
        return keystore.creation.Recoverable.of(keystore.creation.from_parcel(repository, parcel))

    @staticmethod
    def join(
        parcel: Parcel,
        samples: SampleSource,
        path: Where = None,
        *,
        fingerprint: str,
        device_secret: DeviceSecret = None,
        passphrase: str = "",
        passphrase_bits: float = 0.0,
        slot: str = "main",
        learn: bool | None = None,
        guard: GuardChoice = ...,
        **options: Unpack[SlotOptions],
    ) -> Unlocked:
        """Make this machine's keystore from another's parcel, with its own slot and secret.

        `fingerprint` is the one that the other machine shows. A keystore at `path` is replaced
        only if the other machine has rotated that keystore's root. Its secrets are kept.
        """
        repository = Repository(path, device_secret)
        origin = keystore.creation.from_parcel(repository, parcel)
        parcel.check(fingerprint)
        if parcel.guarded and guard is ... and origin.present is None:
            raise NeedsGuard(
                "the sending machine is under a guard, and a thief needs only the weaker machine: "
                "give this one an invitation of its own, or say that it is to have no guard"
            )
        first = keystore.creation.FirstSlot(
            slot, samples, passphrase, passphrase_bits, options, guard
        )
        return _establish(repository, origin, first, learn)

    def unlock(
        self,
        ink: Inks,
        *,
        passphrase: str = "",
        slot: str | None = None,
        learn: bool | None = None,
    ) -> Unlocked:
        """Open `slot`, or else the first slot that this ink matches. Raises `NoMatch`.

        `learn` says whether to learn from the ink. By default, the keystore's setting does.
        """
        slots = self._to_try(passphrase, slot)
        opened = keystore.slots.open_first(self._index, slots, ink, passphrase, self.guard_client())
        return keystore.unlocked.Unlocked.by_hand(
            self, self._repository, passphrase, [opened], learn
        )

    def unlock_slots(
        self,
        samples: Inks,
        *,
        passphrase: str = "",
        slot: str | None = None,
        learn: bool | None = None,
    ) -> Unlocked:
        """Open every slot that the samples can, as a new passphrase or root needs.

        Raises `UnusedSample` if one of them opens no slot.
        """
        slots = self._to_try(passphrase, slot)
        opened = keystore.slots.open_every(
            self._index, slots, samples, passphrase, self.guard_client()
        )
        return keystore.unlocked.Unlocked.by_hand(self, self._repository, passphrase, opened, learn)

    def _to_try(self, passphrase: str, name: str | None) -> tuple[Slot, ...]:
        self.refresh()
        if self.has_passphrase and not passphrase:
            raise NoMatch("this keystore needs its passphrase")
        return self._index.slots if name is None else (find_slot(self._index, name),)


def _establish(
    repository: Repository,
    origin: Origin,
    first: FirstSlot,
    learn: bool | None,
    announce: Announce = None,
) -> Unlocked:
    state, opened = keystore.creation.establish(repository, origin, first, learn, announce)
    store = Keystore.__new__(Keystore)  # The repository holds what was just saved.
    guarded = opened[1].match.guarded
    LockedKeystore.__init__(store, repository, cast("Guard", guarded.guard) if guarded else None)
    unlocked = keystore.unlocked.Unlocked(
        store, repository, state, first.passphrase, [opened], None
    )
    unlocked.settle_with_guard()
    return unlocked
