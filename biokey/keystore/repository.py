"""Committing a keystore's changes, in an order that a kill at any point cannot hurt.

A rotation adds the new device secret, commits the file, and then deletes the old secret. The file
lists what is left to delete, so the next unlock finishes the job. A secret is deleted only by the
keystore at its home: work on a copy never locks the original.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from biokey.errors import BiokeyError, InvalidArgument
from biokey.extractor.strength import Strength
from biokey.keystore import changes, contents, devices, format, format1, places, storage
from biokey.keystore.changes import State
from biokey.keystore.contents import UNLIMITED, OldCopies, ReplacedSecret, SecretReference
from biokey.keystore.device_record import NO_HOME, DeviceRecord
from biokey.keystore.devices import Devices, GivenSecret
from biokey.keystore.errors import NeedsUnlock
from biokey.keystore.reader import Reader, Snapshot, is_pinned, open_snapshot
from biokey.keystore.storage import KeystoreFile

# A swap fails only when another writer's succeeded, so this many in a row mean a broken storage.
MAX_ATTEMPTS = 1000
# Seconds that an unlock waits to save what it has learned. Writers hold the lock for far less,
# unless one is showing a new phrase to its user.
PATIENCE = 10.0

Announce = Callable[[], None] | None


class Repository(Reader):
    """A `Reader` that can also replace the keystore, and its device secret."""

    # Device secrets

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
                        if not (force or self._succeeds(found[1])):
                            continue
                        found[0].remove(old.secret.device_id)
                    gone.add(old.secret.device_id)
                except Exception as error:  # The change is committed, and must not seem to fail.
                    self.notify(
                        f"The old device secret could not be deleted ({error}), so old copies "
                        "still open. The next unlock tries again."
                    )
        return gone

    def _succeeds(self, record: DeviceRecord) -> bool:
        """Whether this keystore may delete a secret that it has marked.

        Anyone can write such a mark into a keystore of their own. So a secret of another root,
        as a new root leaves one behind, must have been made for this very place.
        """
        header = self.snapshot.header
        if record.root_id == header.root_id and record.fingerprint in (b"", header.fingerprint):
            return self.owns(record)
        return self.is_at(record.home.name)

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
                    with suppress(OSError):  # The folder may be read-only.
                        self.storage.tidy()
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
        snapshot = open_snapshot(data, format.split(data, data[len(format.MAGIC)]), record)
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
        widened = bool(pins) and not any(is_pinned(new.header, pin) for pin in pins)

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


def _must_be_rewritten(now: Snapshot) -> bool:
    return now.header.version == 1 or len(now.replaced) >= changes.MAX_OLD_COPIES


def _same(before: State, after: State) -> bool:
    return (before.vault, before.index, before.ledger) == (after.vault, after.index, after.ledger)
