"""Reading a keystore and committing changes, in an order that a kill at any point cannot hurt.

A rotation adds the new device secret, commits the file, and then deletes the old secret. The file
lists what is left to delete, so the next unlock finishes the job. A secret is deleted only by the
keystore at its home: work on a copy never locks the original.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from biokey.errors import BiokeyError, InvalidArgument
from biokey.extractor.primitives import Confidential
from biokey.extractor.strength import Strength
from biokey.keystore import changes, contents, devices, format, format1, places, storage
from biokey.keystore.changes import SealedVault, State
from biokey.keystore.contents import UNLIMITED, Index, OldCopies, ReplacedSecret, SecretReference
from biokey.keystore.device_record import NO_HOME, DeviceRecord
from biokey.keystore.devices import DeviceFile, Devices, GivenSecret
from biokey.keystore.errors import NeedsUnlock, NoKeystore, UnexpectedKeystore
from biokey.keystore.format import Header, Parts
from biokey.keystore.storage import KeystoreFile

# A swap fails only when another writer's succeeded, so this many in a row mean a broken storage.
MAX_ATTEMPTS = 1000
# Seconds that an unlock waits to save what it has learned. Writers hold the lock for far less,
# unless one is showing a new phrase to its user.
PATIENCE = 10.0

Announce = Callable[[], None] | None


@dataclass(frozen=True, repr=False)
class Snapshot(Confidential):
    """One reading of the keystore, authenticated under its device secret.

    It is not `proven` if only its own word says that it has the root that was expected.
    """

    data: bytes
    parts: Parts
    device: DeviceRecord
    index_key: bytes
    replaced: tuple[ReplacedSecret, ...]
    index: Index
    proven: bool = True

    @property
    def header(self) -> Header:
        return self.parts.header


class Repository(Confidential):
    """A keystore's storage and the place of its device secret. `load` gives it a snapshot."""

    snapshot: Snapshot

    def __init__(self, where: storage.Where, device_secret: devices.DeviceSecret) -> None:
        self.storage = storage.resolve(where)
        self.devices = self.resolve_place(device_secret)
        self.notices: list[str] = []
        self._expected: bytes | None = None  # The caller's fingerprint, until the root proves it.
        self._identity: Header | None = None  # Whose keystore this has been since it was loaded.

    def resolve_place(self, device_secret: devices.DeviceSecret) -> Devices:
        place = devices.resolve(device_secret)
        if isinstance(place, DeviceFile) and os.path.realpath(place.place) in self.storage.names:
            raise InvalidArgument("the keystore and its device secret need a file each")
        return place

    def notify(self, notice: str | None) -> None:
        if notice and notice not in self.notices:
            self.notices.append(notice)

    # Reading

    def load(self, fingerprint: str | None) -> None:
        self._expected = None if fingerprint is None else parse_fingerprint(fingerprint)
        self.refresh()

    def refresh(self) -> Snapshot:
        data = self._read()
        while True:
            try:
                self.snapshot = self._authenticate(data)
            except BiokeyError:
                # Readers take no lock, so a rotation may have passed between the two reads.
                if data == (data := self._read()):
                    raise
            else:
                return self.snapshot

    def _read(self) -> bytes:
        data = self.storage.load()
        if data is None:
            raise NoKeystore(f"there is no keystore at {self.storage.name}")
        return data

    def _authenticate(self, data: bytes) -> Snapshot:
        if self._identity and data == self.snapshot.data:
            return replace(self.snapshot, device=self.devices.find(self.snapshot.header))
        parts = format.parse(data)
        header = parts.header
        pins = [self._identity] if self._identity else self.devices.pins(self.storage.names)
        proven = self._check_pins(header, pins) if self._identity or not self._expected else True
        if self._expected:
            proven = self._check_expected(header, self._expected)
        device = self.devices.find(header)
        proven &= self._check_pins(header, [Header(device.fingerprint, b"", device.root_id)])
        snapshot = replace(_opened(data, parts, device), proven=proven)
        if self._identity is None:
            if proven and not any(_is_pinned(header, pin) for pin in pins):
                with suppress(OSError):  # A read-only home folder still opens its keystore.
                    self.devices.pin(self.storage.names, [header])
            self._identity = header
        return snapshot

    def _check_expected(self, header: Header, expected: bytes) -> bool:
        """Whether the caller's fingerprint proves the file. One of release 1 commits to nothing."""
        if expected not in (header.fingerprint, header.root_id):
            older = ", and has format 1" if header.version == 1 else ""
            raise UnexpectedKeystore(
                f"the keystore is {header.shown}{older}, not the expected {expected.hex()}"
            )
        return expected == header.fingerprint

    def _check_pins(self, header: Header, pins: Sequence[Header]) -> bool:
        """Whether the pins let the file pass. They do not if it went back to format 1."""
        if not pins or any(_is_pinned(header, pin) for pin in pins):
            return True
        if header.version == 1 and any(pin.root_id == header.root_id for pin in pins):
            return False
        raise UnexpectedKeystore(
            f"another keystore, {header.shown}, was put in place of {pins[-1].shown} "
            f"at {self.storage.name}"
        )

    def require_proof(self) -> None:
        if self.snapshot.proven:
            return
        if self._expected:
            raise NeedsUnlock(
                "a fingerprint of release 1, or a keystore that release 1 wrote, proves nothing "
                "while it is locked: unlock it once, and then use the new fingerprint"
            )
        raise NeedsUnlock(
            "the keystore has gone back to release 1's format, which anyone could have written: "
            "unlock it once to show that it is yours"
        )

    def state(self, root: bytes) -> State:
        """The snapshot with the root's parts opened, in format 2 whichever it has."""
        now = self.snapshot
        device = self.devices.reference(now.device)
        if now.header.version == 1:
            old = format1.open_vault(now.parts, root)
            index = format1.proven_index(format1.open_index(now.parts, now.device.secret), old)
            state = changes.migrated(root, device, index, old)
        else:
            ledger = format.open_ledger(now.parts, root)[1]
            with format.reading("ledger"):
                contents.require(len(ledger.claims) == len(now.index.slots), "the number of claims")
            state = State(root, device, now.index, ledger, SealedVault(root, now.parts.vault))
        # Only a rotation that had no root leaves a secret out of the ledger, or counts too little.
        return changes.count_as_copied(state, [old.secret for old in self._replaced()])

    def prove(self, root: bytes) -> State:
        """Take the root, which a slot has just given, as the proof of this keystore."""
        state, header = self.state(root), self.snapshot.header
        fingerprint = format.fingerprint_of(root)
        if self._expected and header.version == format.VERSION and self._expected != fingerprint:
            self.notify(
                f"{self._expected.hex()} is this keystore's fingerprint of release 1. "
                f"From now on, use {fingerprint.hex()}."
            )
        self._expected, self._identity = None, header._replace(fingerprint=fingerprint)
        self.snapshot = replace(self.snapshot, proven=True)
        return state

    # Device secrets

    def _replaced(self) -> tuple[ReplacedSecret, ...]:
        now = self.snapshot
        if now.header.version == 1 and any(now.device.replaces):
            left = self.devices.reference(now.device)._replace(device_id=now.device.replaces)
            return (ReplacedSecret(left, delete=True),)
        return now.replaced

    def is_kept(self, secret: SecretReference) -> bool:
        """Whether a device secret still exists, or that cannot be ruled out."""
        try:
            return devices.holder_of(secret, self.devices) is not None
        except Exception:  # A caller's provider raises errors of its own.
            return True

    def sibling_claims(self, root: bytes) -> list[Strength]:
        """What the keystores claim that have this root, and their own secrets in this place."""
        with suppress(BiokeyError, OSError):
            claims = [claim_at_home(r, root) for r in self.devices.siblings(self.snapshot.device)]
            return [claim for claim in claims if claim is not None]
        return []

    def owns(self, record: DeviceRecord) -> bool:
        """Whether this keystore is the one that a secret was made for, and not a copy of it."""
        here = self.storage.home
        homes = [record.home]
        if record.home == NO_HOME:  # Release 1 recorded none.
            homes = [KeystoreFile(path).home for path in places.usual_keystores()]
        elsewhere = [home for home in homes if not self.is_at(home.name)]
        return record.home == here or not any(storage.may_use(h, record.id) for h in elsewhere)

    @property
    def may_delete_secret(self) -> bool:
        return not isinstance(self.devices, GivenSecret) and self.owns(self.snapshot.device)

    def is_at(self, name: str) -> bool:
        return self.storage.home.name in (name, os.path.realpath(name))

    def _delete(self, replaced: Sequence[ReplacedSecret], *, force: bool = False) -> set[bytes]:
        """Delete the secrets that are marked for it. Returns the ids of those that are gone.

        A mark may be old. So a secret that is in use again, by a restored backup, is spared.
        """
        gone = set()
        for old in replaced:
            if old.delete and old.secret.device_id != self.snapshot.header.device_id:
                try:
                    if found := devices.holder_of(old.secret, self.devices):
                        if not (force or self.owns(found[1])):
                            continue
                        found[0].remove(old.secret.device_id)
                    gone.add(old.secret.device_id)
                except Exception as error:  # The change is committed, and must not seem to fail.
                    self.notify(
                        f"The old device secret could not be deleted ({error}), so old copies "
                        "still open. The next unlock tries again."
                    )
        return gone

    def _leaving(self, delete: bool | None) -> ReplacedSecret:
        """The present secret, as a rotation leaves it."""
        record = self.snapshot.device
        if isinstance(self.devices, GivenSecret):
            delete = False
        elif delete is None and not (delete := self.owns(record)):
            self.notify(
                f"This is a copy of {record.home.name or 'another keystore'}, which still needs "
                "the old device secret. So that secret is kept, and old copies still open."
            )
        return ReplacedSecret(self.devices.reference(record), bool(delete))

    # Writing

    def update(
        self,
        root: bytes,
        change: Callable[[State], State],
        *,
        revoke: bool = False,
        announce: Announce = None,
        optional: bool = False,
    ) -> State:
        """Apply a change to the newest state, and commit it.

        revoke: rotate the device secret too.
        optional: the user has not asked for it. It waits little, and spares a read-only file.
        """
        with self.storage.lock(PATIENCE if optional else float("inf")):
            for _ in range(MAX_ATTEMPTS):
                now, replaced = self.refresh(), self._replaced()
                gone = self._delete(replaced)
                before = changes.forget_destroyed(self.state(root), gone)
                left = [old for old in replaced if old.delete and old.secret.device_id not in gone]
                after, secret = change(before), now.device.secret
                if revoke:
                    secret = self.devices.new_secret()
                    if secret == now.device.secret:
                        self.notify("Old copies open for as long as the device secret is kept.")
                    else:
                        left.append(self._leaving(None))
                    copies = OldCopies(before.device, contents.weakest(before.ledger.claims))
                    if secret != now.device.secret or after.root != root:
                        after = changes.count_copies(after, [copies])
                elif _same(before, after) and not _must_be_rewritten(now):
                    self._settle()
                    return after
                if optional and self.storage.read_only:
                    raise BiokeyError(f"{self.storage.name} is read-only")
                # If a power cut undoes what an unlock has learned, nothing else depends on it.
                durable = not optional or now.header.version == 1
                if saved := self.save(now.data, after, secret, left, announce, durable=durable):
                    if now.header.version == 1:
                        self._notify_of_migration(now, root)
                    return saved
        raise BiokeyError(f"{self.storage.name} refused every attempt to replace it")

    def _notify_of_migration(self, old: Snapshot, root: bytes) -> None:
        self.notify(
            "The keystore now has format 2, with the same keys and recovery phrase. Its "
            f"fingerprint has changed from {old.header.shown} to "
            f"{format.fingerprint_of(root).hex()}."
        )
        if len(old.index.slots) > 1:
            self.notify("A slot claims 0 bits until each of its writings has opened it once.")

    def save(
        self,
        old: bytes | None,
        state: State,
        secret: bytes,
        replaced: Sequence[ReplacedSecret],
        announce: Announce = None,
        *,
        durable: bool = True,
    ) -> State | None:
        """Put a state in the place of `old`, unless another writer has. Returns it as saved."""
        root_id, fingerprint = format.root_id_of(state.root), format.fingerprint_of(state.root)
        home = NO_HOME if old is None else self.storage.home
        record = DeviceRecord(root_id, secret, fingerprint, home)
        # Its row in the ledger tells a later recovery where the secret is.
        state = replace(state, device=self.devices.reference(record))
        state = changes.count_copies(state, [OldCopies(state.device, UNLIMITED)])
        parts, index_key = format.seal(state.root, state.vault.sealed, state.ledger, state.index)
        data = format.pack(parts, index_key, secret, replaced)
        if len(data) > format.MAX_FILE:
            raise InvalidArgument(f"a keystore has at most {format.MAX_FILE >> 20} MiB")
        return state if self._commit(old, data, record, self.devices, announce, durable) else None

    def rotate(self, place: Devices, delete_old: bool | None) -> None:
        """Seal the keystore under a new device secret in `place`. It takes no root."""
        with self.storage.lock():
            for _ in range(MAX_ATTEMPTS):
                now, replaced = self.refresh(), self._replaced()
                self.require_proof()
                place.check_room(now.header.root_id)
                secret = place.new_secret()
                if secret == now.device.secret:
                    raise InvalidArgument(
                        "this device secret is the caller's: pass the new one as to="
                    )
                gone = self._delete(replaced)
                left = [old for old in replaced if old.secret.device_id not in gone]
                if len(left) >= changes.MAX_OLD_COPIES:
                    raise NeedsUnlock("the keystore needs one unlock before another rotation")
                leaving = self._leaving(delete_old)
                if now.header.version == 1:
                    data = format1.reseal(now.parts, now.device.secret, secret)
                    record = DeviceRecord(now.header.root_id, secret)
                    record = replace(record, replaces=now.device.id) if leaving.delete else record
                else:
                    data = format.pack(now.parts, now.index_key, secret, [*left, leaving])
                    home = self.storage.home
                    record = DeviceRecord(now.header.root_id, secret, now.header.fingerprint, home)
                if self._commit(now.data, data, record, place):
                    if delete_old or now.header.version == 1:  # Format 1 has no list for it.
                        self._delete([leaving], force=True)
                    return
        raise BiokeyError(f"{self.storage.name} refused every attempt to replace it")

    def _commit(
        self,
        old: bytes | None,
        data: bytes,
        record: DeviceRecord,
        place: Devices,
        announce: Announce = None,
        durable: bool = True,
    ) -> bool:
        # It is read back as a reader would read it, so nothing is saved that would not open.
        snapshot = _opened(data, format.split(data, data[len(format.MAGIC)]), record)
        previous = self.snapshot.device if self._identity else None
        if previous and previous.id == record.id:
            snapshot = replace(snapshot, device=previous)
            committed = self.storage.commit(old, data, announce, durable)
        else:
            committed = self._commit_with_secret(old, snapshot, place, previous, announce)
        if committed:
            self.snapshot, self._identity, self.devices = snapshot, snapshot.header, place
            self._delete(snapshot.replaced)
            self._settle()
        return committed

    def _commit_with_secret(
        self,
        old: bytes | None,
        new: Snapshot,
        place: Devices,
        previous: DeviceRecord | None,
        announce: Announce,
    ) -> bool:
        names, record = self.storage.names, new.device
        pins = place.pins(names)
        widened = bool(pins) and not any(_is_pinned(new.header, pin) for pin in pins)

        def take_back() -> None:
            place.remove(record.id)
            if widened:
                place.pin(names, pins)

        sent = False
        try:
            notice = place.put(record, previous)
            if widened:
                place.pin(names, [*pins, new.header])
            sent = True
            committed = self.storage.commit(old, new.data, announce)
        except BaseException:
            # Ctrl-C can follow a file's commit, and a database can commit after its connection
            # is lost. If in doubt, the secret stays.
            with suppress(Exception):
                if not sent or (
                    isinstance(self.storage, KeystoreFile) and self.storage.load() == old
                ):
                    take_back()
            raise
        if committed:
            self.notify(notice)
        else:
            take_back()
        return committed

    def _settle(self) -> None:
        """Bring the pin and the secret's record up to date. The next unlock can do it as well."""
        header, record, home = self.snapshot.header, self.snapshot.device, self.storage.home
        with suppress(Exception):
            if self.devices.pins(self.storage.names) != [header]:
                self.devices.pin(self.storage.names, [header])
        settled = DeviceRecord(record.root_id, record.secret, header.fingerprint, home)
        with suppress(Exception):
            if header.version == format.VERSION and record != settled and self.owns(record):
                self.devices.put(settled, record)
                self.snapshot = replace(self.snapshot, device=settled)


def claim_at_home(record: DeviceRecord, root: bytes) -> Strength | None:
    """What the file at a secret's home claims for all under that secret, if it can be read."""
    with suppress(BiokeyError, OSError):
        if record.home.volume and (data := KeystoreFile(record.home.name).load()):
            parts = format.split(data, format.VERSION)
            if parts.header.device_id == record.id:
                ledger = format.open_ledger(parts, root)[1]
                copies = [o.claim for o in ledger.old_copies if o.secret.device_id == record.id]
                return contents.weakest([*ledger.claims, *copies])
    return None


def _opened(data: bytes, parts: Parts, device: DeviceRecord) -> Snapshot:
    if parts.header.version == 1:
        index = format1.decode_index(format1.open_index(parts, device.secret))
        return Snapshot(data, parts, device, b"", (), index)
    index_key, replaced = format.open_envelope(data, parts, device.secret)
    return Snapshot(data, parts, device, index_key, replaced, format.open_index(parts, index_key))


def _is_pinned(header: Header, pin: Header) -> bool:
    """A pin of release 1 names the root alone, and so allows both formats."""
    return pin.root_id == header.root_id and pin.fingerprint in (b"", header.fingerprint)


def _must_be_rewritten(now: Snapshot) -> bool:
    return now.header.version == 1 or len(now.replaced) >= changes.MAX_OLD_COPIES


def _same(before: State, after: State) -> bool:
    return (before.vault, before.index, before.ledger) == (after.vault, after.index, after.ledger)


def parse_fingerprint(text: str) -> bytes:
    if not isinstance(text, str) or not re.fullmatch("[0-9a-fA-F]{32}", text):
        raise InvalidArgument("a fingerprint is text of 32 hex digits")
    return bytes.fromhex(text)
