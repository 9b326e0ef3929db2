"""Making a keystore, around a new root or a recovered one."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from biokey import files
from biokey.errors import BiokeyError
from biokey.keystore import contents, format, phrase, slots
from biokey.keystore.contents import Index, Retired, Vault
from biokey.keystore.device_record import DeviceRecord
from biokey.keystore.disk import Disk, build, open_snapshot
from biokey.keystore.errors import InvalidKeystore, InvalidPhrase
from biokey.keystore.store import Keystore
from biokey.keystore.unlocked import Unlocked, default_public_keys


class Plan(NamedTuple):
    """The first slot."""

    source: slots.Source
    name: str
    passphrase: str
    passphrase_bits: float
    options: slots.Options

    def __repr__(self) -> str:
        return "<Plan>"


class _Remains(NamedTuple):
    """What a new file takes over from older ones."""

    helper_key: bytes
    retired: tuple[Retired, ...]
    public_keys: dict[tuple[str, str], bytes]
    secrets: dict[str, bytes]
    device: DeviceRecord | None

    @classmethod
    def nothing(cls) -> _Remains:
        return cls(secrets.token_bytes(32), (), {}, {}, None)


def create(disk: Disk, plan: Plan, on_phrase: Callable[[str], None] | None) -> Unlocked:
    refuse_second(disk)
    root = secrets.token_bytes(32)
    announce = (lambda: on_phrase(phrase.encode(root))) if on_phrase else None
    return _establish(disk, plan, root, _Remains.nothing(), None, announce)


def refuse_second(disk: Disk) -> None:
    """Raise unless a new keystore and device secret can go here."""
    if os.path.lexists(disk.path):
        raise BiokeyError(
            f"{disk.path} already exists, and is never overwritten: "
            "'biokey slot' changes its handwriting, and --keystore names another"
        )
    disk.clear_unfinished()
    disk.devices.adopt(b"")


def recover(
    disk: Disk, plan: Plan, words: str, backup: files.StrPath | None, expected: str | None
) -> Unlocked:
    root, remains, present = survey(disk, words, backup, expected)
    return _establish(disk, plan, root, remains, present, None)


def survey(
    disk: Disk, words: str, backup: files.StrPath | None, expected: str | None
) -> tuple[bytes, _Remains, bytes | None]:
    """The root, what can be saved, and the file to replace. Raises if recovery cannot go ahead."""
    root = phrase.decode(words)
    fingerprint = format.fingerprint_of(root)
    if expected is not None and expected.lower() != fingerprint.hex():
        raise InvalidPhrase(f"the phrase is that of keystore {fingerprint.hex()}, not {expected}")
    remains = _Remains.nothing()
    if backup is not None:
        data = files.read_limited(backup, format.MAX_FILE, "a keystore")
        remains = _salvage(disk, data, root, os.fspath(backup), remains)
        # Another path may still use that secret, and a rotation here would delete it.
        remains = remains._replace(device=None)
    present = _present(disk)
    if present is not None:
        remains = _salvage(disk, present, root, disk.path, remains)
    disk.clear_unfinished()
    return root, remains._replace(device=remains.device or disk.devices.adopt(fingerprint)), present


def _present(disk: Disk) -> bytes | None:
    return disk.read() if os.path.lexists(disk.path) else None


def _salvage(disk: Disk, data: bytes, root: bytes, source: str, earlier: _Remains) -> _Remains:
    """Add one file's contents. The vault's own tag vouches for it, even if the rest is damaged."""
    container = format.parse(data, salvage=True)
    try:
        vault = contents.decode_vault(format.open_vault(container, root), None)
    except InvalidKeystore:
        if container.fingerprint != format.fingerprint_of(root) and data.startswith(format.MAGIC):
            raise InvalidPhrase(
                f"{source} has a different root from this phrase, and is left as it is"
            ) from None
        raise InvalidKeystore(
            f"nothing in {source} can be read with this phrase. "
            "Move it aside to recover the keys alone, or use a backup"
        ) from None
    remains = earlier._replace(secrets={**earlier.secrets, **vault.secrets})
    with suppress(BiokeyError):  # The device secret may be lost: that is what recovery is for.
        device = disk.devices.find(container)
        remains = remains._replace(device=device if device.id == container.device_id else None)
        snapshot = open_snapshot(container, device)
        index = snapshot.contents
        every = [slot.name for slot in index.slots]
        retired = slots.revise(index, snapshot.vault(root), device.id, {}, every)[1].retired
        return _Remains(index.helper_key, retired, dict(index.public_keys), remains.secrets, device)
    return remains


def _establish(
    disk: Disk,
    plan: Plan,
    root: bytes,
    remains: _Remains,
    present: bytes | None,
    announce: Callable[[], None] | None,
) -> Unlocked:
    name = contents.clean_name(plan.name, "slot's name")
    access = slots.Access(remains.helper_key, plan.passphrase, plan.passphrase_bits)
    previous = [old.helper for old in remains.retired if old.helper]
    draft = access.enroll(plan.source, previous, plan.options)

    fingerprint = format.fingerprint_of(root)
    device = remains.device or DeviceRecord(fingerprint, disk.devices.new_secret())
    public_keys = remains.public_keys | default_public_keys(root)
    slot = draft.wrap(name, root)
    index = Index(access.helper_key, bool(plan.passphrase), (slot,), public_keys, frozenset())
    vault = Vault((draft.strength,), remains.retired, remains.secrets)
    data, _ = build(root, device, index, vault)
    if announce:
        announce()
    with disk.lock():
        if _present(disk) != present:
            raise BiokeyError(f"another process wrote {disk.path} meanwhile: nothing was changed")
        if remains.device:
            disk.save(data)
            disk.settle_pin(fingerprint)
        else:
            disk.save_with_device(data, device, disk.devices)
        store = Keystore(disk.path, device_secret=disk.devices, fingerprint=fingerprint.hex())
    return Unlocked(store, root, plan.passphrase, {})
