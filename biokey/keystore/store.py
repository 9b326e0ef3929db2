"""A locked keystore: what the file and its device secret show without handwriting."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Unpack

from biokey.errors import InvalidArgument, NoMatch
from biokey.keystore import devices, format
from biokey.keystore.contents import MAX_SLOTS, Slot, clean_name
from biokey.keystore.device_record import DeviceRecord
from biokey.keystore.disk import Disk
from biokey.keystore.format import DEFAULT_LABEL

if TYPE_CHECKING:
    from biokey.files import StrPath
    from biokey.hashing.profile import Profile
    from biokey.keystore.slots import Inks, Options, Source
    from biokey.keystore.unlocked import Unlocked


class SlotInfo(NamedTuple):
    """A slot opens to any `require` of its `writings`."""

    name: str
    writings: tuple[str, ...]
    require: int
    profile_name: str
    custom_profile: bool

    def share(self, ink: Inks) -> Inks | None:
        """The part of this ink that is meant for the slot, if that is enough to open it."""
        if not isinstance(ink, Mapping):
            return ink if self.require == 1 else None
        named = {unicodedata.normalize("NFC", name): sample for name, sample in ink.items()}
        own = {name: named[name] for name in self.writings if name in named}
        return own if len(own) >= self.require else None


class Keystore:
    """A random root secret that handwriting opens. Opening one authenticates its every byte.

    `path` and `device_secret` default to BIOKEY_KEYSTORE and BIOKEY_DEVICE_SECRET, and then to
    the platform's usual folder and keychain. `device_secret` is a file's path, or 32 bytes.
    `fingerprint` is the root that the caller expects.
    """

    def __init__(
        self,
        path: StrPath | None = None,
        *,
        device_secret: devices.DeviceSecret = None,
        fingerprint: str | None = None,
    ) -> None:
        self.disk = Disk(path, device_secret)
        self._now = self.disk.load(fingerprint)

    @staticmethod
    def create(
        samples: Source,
        path: StrPath | None = None,
        *,
        device_secret: devices.DeviceSecret = None,
        passphrase: str = "",
        passphrase_bits: float = 0.0,
        slot: str = "main",
        on_phrase: Callable[[str], None] | None = None,
        **options: Unpack[Options],
    ) -> Unlocked:
        """Make a keystore and its device secret. Neither ever replaces an existing one.

        `on_phrase` gets the recovery phrase before anything is saved. If it raises, nothing is.
        """
        from biokey.keystore.creation import Plan, create

        plan = Plan(samples, slot, passphrase, passphrase_bits, options)
        return create(Disk(path, device_secret), plan, on_phrase)

    @staticmethod
    def recover(
        phrase: str,
        samples: Source,
        path: StrPath | None = None,
        *,
        backup: StrPath | None = None,
        device_secret: devices.DeviceSecret = None,
        fingerprint: str | None = None,
        passphrase: str = "",
        passphrase_bits: float = 0.0,
        slot: str = "main",
        **options: Unpack[Options],
    ) -> Unlocked:
        """Rebuild the keystore of a phrase, with one new slot. Every derived key is the same.

        Stored secrets come from the file at `path` and from `backup`. Neither needs its device
        secret. A file with another root is never replaced.
        """
        from biokey.keystore.creation import Plan, recover

        plan = Plan(samples, slot, passphrase, passphrase_bits, options)
        return recover(Disk(path, device_secret), plan, phrase, backup, fingerprint)

    @property
    def path(self) -> str:
        return self.disk.path

    @property
    def fingerprint(self) -> str:
        """Names the root. It is public, and stays the same until the root is rotated."""
        return self._now.container.fingerprint.hex()

    @property
    def device_secret_place(self) -> str:
        return self.disk.devices.describe(self._now.container.device_id)

    @property
    def has_passphrase(self) -> bool:
        return self._now.contents.has_passphrase

    @property
    def secret_names(self) -> frozenset[str]:
        return self._now.contents.secret_names

    @property
    def public_keys(self) -> dict[tuple[str, str], bytes]:
        """Every recorded public key, by kind and label."""
        return dict(self._now.contents.public_keys)

    def public_key(self, kind: str = "ed25519", label: str = DEFAULT_LABEL) -> bytes | None:
        """A recorded public key's raw bytes. The default Ed25519 and X25519 keys always are."""
        return self._now.contents.public_keys.get((kind, unicodedata.normalize("NFC", label)))

    @property
    def slots(self) -> tuple[SlotInfo, ...]:
        return tuple(self._describe(slot) for slot in self._now.contents.slots)

    def slot(self, name: str) -> SlotInfo:
        return self._describe(self._slot(name))

    def slot_profile(self, name: str) -> Profile | str:
        """A slot's custom profile, or the name of its built-in one."""
        from biokey.keystore.slots import embedded_profile

        return embedded_profile(self._slot(name)) or self.slot(name).profile_name

    def check_new_slot(self, name: str) -> str:
        """Refuse, before anyone writes, a slot that cannot be added. Returns its normal name."""
        name, taken = clean_name(name, "slot's name"), self._now.contents.slots
        if any(slot.name == name for slot in taken):
            raise InvalidArgument(f"a slot is named {name!r} already: re-enroll it, or pick a name")
        if len(taken) >= MAX_SLOTS:
            raise InvalidArgument(f"a keystore has at most {MAX_SLOTS} slots")
        return name

    def check_removal(self, name: str) -> str:
        """Refuse, before anyone writes, a slot that cannot be removed. Returns its normal name."""
        name = self._slot(name).name
        if len(self._now.contents.slots) == 1:
            raise InvalidArgument("the last slot cannot be removed: add another first")
        return name

    def _slot(self, name: str) -> Slot:
        slots = {slot.name: slot for slot in self._now.contents.slots}
        if (name := unicodedata.normalize("NFC", name)) not in slots:
            raise InvalidArgument(f"no slot is named {name!r}: the slots are {list(slots)}")
        return slots[name]

    def _describe(self, slot: Slot) -> SlotInfo:
        from biokey.extractor.helper import open_helper

        helper = open_helper(slot.helper, self._now.contents.helper_key)
        names = tuple(writing.name for writing in helper.writings)
        return SlotInfo(slot.name, names, helper.require, helper.profile_name, bool(slot.profile))

    def unlock(self, ink: Inks, *, passphrase: str = "", slot: str | None = None) -> Unlocked:
        """Open `slot`, or else the first slot that this ink matches. Raises `NoMatch`."""
        from biokey.keystore.unlocked import Unlocked

        self.refresh()
        if self.has_passphrase and not passphrase:
            raise NoMatch("this keystore needs its passphrase")
        return Unlocked.by_hand(self, ink, passphrase, slot)

    def refresh(self) -> None:
        """Read the file again, to see what other processes wrote."""
        self._now = self.disk.load(self.fingerprint)

    def rotate_device_secret(self, to: devices.DeviceSecret = None) -> None:
        """Seal the file under a new device secret, and delete the old. No key changes.

        `to` is a new place for the secret, or the new 32 bytes if the caller keeps them.
        """
        place = self.disk.devices if to is None else devices.resolve(to)
        self.disk.refuse_as_device(place)
        with self.disk.lock():
            self.refresh()
            old, container = self._now.device, self._now.container
            new = DeviceRecord(old.fingerprint, place.new_secret(), old.id)
            if new.secret == old.secret:
                raise InvalidArgument("this device secret is the caller's: pass the new one as to=")
            data = format.pack(old.fingerprint, new.secret, container.vault, self._now.index_bytes)
            self.disk.rotate(old, new, data, place)
            self.refresh()

    def __repr__(self) -> str:
        return f"<Keystore {self.fingerprint}>"
