"""An unlocked keystore: its keys, its secrets, and every change that needs the root."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, Self, Unpack

from biokey.errors import BiokeyError, InvalidArgument, NoMatch
from biokey.extractor.keys import Keys
from biokey.extractor.strength import Strength
from biokey.keystore import contents, format, slots
from biokey.keystore.contents import Index, Slot, Vault, clean_name
from biokey.keystore.device_record import DeviceRecord
from biokey.keystore.disk import build
from biokey.keystore.errors import InvalidKeystore, NoSuchSecret
from biokey.keystore.store import Keystore

OLD_PHRASE = "old-phrase/"


class Opened(NamedTuple):
    """A slot, and the ink that opened it."""

    slot: Slot
    keys: Keys
    ink: slots.Inks


def default_public_keys(root: bytes) -> dict[tuple[str, str], bytes]:
    keys, label = Keys(root, Strength(0.0)), format.DEFAULT_LABEL
    return {
        ("ed25519", label): keys.ed25519(label).public_key().public_bytes_raw(),
        ("x25519", label): keys.x25519(label).public_key().public_bytes_raw(),
    }


def _match(store: Keystore, ink: slots.Inks, passphrase: str, name: str | None) -> Opened:
    access = slots.Access(store._now.contents.helper_key, passphrase)
    infos = store.slots if name is None else [store.slot(name)]
    tries = [
        (store._slot(info.name), own) for info in infos if (own := info.share(ink)) is not None
    ]
    if not tries:
        wanted = ", or ".join(f"{info.require} of {list(info.writings)}" for info in infos)
        raise InvalidArgument(f"give ink by name for {wanted}")
    errors = []
    for slot, own in tries:
        try:
            return Opened(slot, access.reproduce(slot, own), own)
        except BiokeyError as error:  # Ink that lacks one slot's channels may open the next.
            errors.append(error)
    raise next((error for error in errors if isinstance(error, NoMatch)), errors[0])


class Unlocked:
    """Use it in a `with` block, so that many keys cost one handwriting.

    Each change takes the lock, reads the file again and replaces it whole.
    """

    def __init__(
        self, store: Keystore, root: bytes, passphrase: str, opened: dict[str, Opened]
    ) -> None:
        self.store = store
        self._secret = root
        self._passphrase = passphrase
        self._opened = opened
        self._slots = store._now.contents.slots  # As they were when the passphrase was proved.
        self._cache = store._now, store._now.vault(root)
        if not default_public_keys(root).items() <= store.public_keys.items():
            raise InvalidKeystore("the keystore was altered: its public keys are not the root's")

    @classmethod
    def by_hand(cls, store: Keystore, ink: slots.Inks, passphrase: str, slot: str | None) -> Self:
        opened = _match(store, ink, passphrase, slot)
        root = format.unwrap_root(
            slots.slot_key(opened.keys), opened.slot.wrapped_root, store._now.container.fingerprint
        )
        return cls(store, root, passphrase, {opened.slot.name: opened})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Drop the root, the secrets and the ink. Python cannot wipe the memory that held them."""
        self._secret, self._passphrase, self._opened = b"", "", {}
        self._cache = self._cache[0], Vault((), (), {})

    def __repr__(self) -> str:
        return f"<Unlocked {self.store.fingerprint}>"

    def __reduce__(self) -> str:
        raise TypeError("an unlocked keystore cannot be pickled: that would write the root out")

    @property
    def _root(self) -> bytes:
        if not self._secret:
            raise BiokeyError("the keystore is locked again: use it inside its with block")
        return self._secret

    @property
    def _vault(self) -> Vault:
        root, now = self._root, self.store._now
        if self._cache[0] is not now:
            self._cache = now, now.vault(root)
        return self._cache[1]

    @property
    def _index(self) -> Index:
        return self.store._now.contents

    @property
    def keys(self) -> Keys:
        """The root's keys. Their strength is that of the weakest slot, old copies included."""
        return Keys(self._root, self._vault.strength(self.store._now.container.device_id))

    @property
    def recovery_phrase(self) -> str:
        from biokey.keystore import phrase

        return phrase.encode(self._root)

    @contextmanager
    def _editing(self) -> Iterator[None]:
        with self.store.disk.lock():
            self.store.refresh()
            yield

    def _save(self, index: Index, vault: Vault) -> None:
        data, snapshot = build(self._root, self.store._now.device, index, vault)
        self.store.disk.save(data)
        self.store._now, self._cache = snapshot, (snapshot, vault)

    # Secrets and public keys

    def get_secret(self, name: str) -> bytes:
        return self._vault.secrets[self._existing(name)]

    def _existing(self, name: str) -> str:
        if (name := clean_name(name, "secret's name")) not in self._vault.secrets:
            raise NoSuchSecret(f"no secret is named {name!r}")
        return name

    def put_secret(self, name: str, value: bytes, *, replace: bool = False) -> None:
        """Store a secret. It lives in this file alone, which from now on needs a backup."""
        self.put_secrets({name: value}, replace=replace)

    def put_secrets(self, values: Mapping[str, bytes], *, replace: bool = False) -> None:
        """Store many secrets in one write: all of them, or none."""
        new = {clean_name(name, "secret's name"): value for name, value in values.items()}
        if not all(isinstance(v, bytes) and len(v) <= contents.MAX_SECRET for v in new.values()):
            raise InvalidArgument(f"a secret is bytes, and at most {contents.MAX_SECRET:,} of them")
        with self._editing():
            if not replace and (taken := new.keys() & self._vault.secrets.keys()):
                raise InvalidArgument(f"a secret named {min(taken)!r} exists already")
            self._save(self._index, self._vault._replace(secrets={**self._vault.secrets, **new}))

    def delete_secret(self, name: str) -> None:
        with self._editing():
            kept = dict(self._vault.secrets)
            del kept[self._existing(name)]
            self._save(self._index, self._vault._replace(secrets=kept))

    def record_public_key(self, kind: str, label: str, public: bytes) -> None:
        """Let the locked keystore show this public key from now on."""
        name = clean_name(kind, "key's kind"), clean_name(label, "key's label")
        if self._index.public_keys.get(name) == public:
            return
        if name in contents.DEFAULT_KEYS or not 0 < len(public) <= contents.MAX_PUBLIC_KEY:
            raise InvalidArgument("this is not a public key that can be recorded")
        with self._editing():
            keys = {**self._index.public_keys, name: public}
            self._save(self._index._replace(public_keys=keys), self._vault)

    # Slots

    @property
    def slot_strengths(self) -> dict[str, Strength]:
        return dict(zip((s.name for s in self._index.slots), self._vault.claims, strict=True))

    @property
    def unopened_slots(self) -> list[str]:
        """The slots that a new passphrase or root cannot rewrite until `open_slot` opens them."""
        return [slot.name for slot in self._slots if slot.name not in self._opened]

    def open_slot(self, name: str, ink: slots.Inks) -> None:
        opened = _match(self.store, ink, self._passphrase, name)
        self._opened[opened.slot.name] = opened

    def add_slot(self, name: str, samples: slots.Source, **options: Unpack[slots.Options]) -> None:
        """Another way in: a second tablet, a finger, a new word. It shares the passphrase."""
        self._enroll(self.store.check_new_slot(name), samples, options)

    def reenroll(self, name: str, samples: slots.Source, **options: Unpack[slots.Options]) -> None:
        """Replace a slot's handwriting. It keeps its profile unless `profile` is given."""
        slot = self.store._slot(name)
        if options.get("profile") is None:
            options["profile"] = self.store.slot_profile(name)
        self._enroll(slot.name, samples, options)

    def _enroll(self, name: str, samples: slots.Source, options: slots.Options) -> None:
        root, bits = self._root, min(claim.passphrase_bits for claim in self._vault.claims)
        previous = [old.helper for old in self._vault.retired if old.helper]
        previous += [slot.helper for slot in self._slots]
        access = slots.Access(self._index.helper_key, self._passphrase, bits)
        draft = access.enroll(samples, previous, options)
        with self._editing():
            self._save(*self._revised({name: draft}, [], root))
            self._slots = self._index.slots
        self._opened.pop(name, None)

    def remove_slot(self, name: str) -> None:
        """Old copies of the file still open with it, until the device secret is rotated."""
        with self._editing():
            name = self.store.check_removal(name)
            self._save(*self._revised({}, [name], self._root))
            self._slots = self._index.slots
        self._opened.pop(name, None)

    def change_passphrase(
        self, passphrase: str, *, passphrase_bits: float = 0.0, remove_unopened: bool = False
    ) -> None:
        """Rewrite every slot under a new passphrase ("" for none). No key changes."""
        root, removed = self._root, self._consent(remove_unopened)
        old = slots.Access(self._index.helper_key, self._passphrase)
        new = slots.Access(old.helper_key, passphrase, passphrase_bits)
        drafts = {name: old.rewrite(o.slot, o.ink, new) for name, o in self._opened.items()}
        with self._editing():
            index, vault = self._revised(drafts, removed, root, same_grid=True)
            self._save(index._replace(has_passphrase=bool(passphrase)), vault)
            self._slots, self._passphrase = self._index.slots, passphrase
        for slot in self._slots:
            self._opened[slot.name] = Opened(
                slot, drafts[slot.name].keys, self._opened[slot.name].ink
            )

    def rotate_root(
        self, *, remove_unopened: bool = False, on_phrase: Callable[[str], None] | None = None
    ) -> None:
        """Move the secrets and slots to a new root, phrase and device secret. Every key changes.

        The old phrase is kept as a secret, so that nothing under the old keys is lost.
        """
        from biokey.keystore import phrase

        kept = {OLD_PHRASE + self.store.fingerprint: self.recovery_phrase.encode()}
        root, removed, disk = (
            secrets.token_bytes(32),
            self._consent(remove_unopened),
            self.store.disk,
        )
        drafts = {
            n: slots.Draft(o.slot.helper, o.slot.profile, o.keys) for n, o in self._opened.items()
        }
        if on_phrase:
            on_phrase(phrase.encode(root))
        with self._editing():
            old = self.store._now.device
            new = DeviceRecord(format.fingerprint_of(root), disk.devices.new_secret(), old.id)
            index, vault = self._revised(drafts, removed, root, same_grid=True)
            index = index._replace(public_keys=default_public_keys(root))
            vault = vault._replace(secrets={**vault.secrets, **kept})
            data, snapshot = build(root, new, index, vault)
            disk.rotate(old, new, data, disk.devices)
            self.store._now, self._secret, self._slots = snapshot, root, index.slots

    def _consent(self, remove_unopened: bool) -> list[str]:
        unopened = self.unopened_slots
        if unopened and not (remove_unopened and self._opened):
            raise InvalidArgument(
                f"the slots {unopened} were not opened, so they cannot be rewritten: "
                "give their handwriting, or agree to remove them"
            )
        return unopened

    def _revised(
        self,
        drafts: dict[str, slots.Draft],
        removed: list[str],
        root: bytes,
        same_grid: bool = False,
    ) -> tuple[Index, Vault]:
        if self._index.slots != self._slots:
            raise BiokeyError("another process changed the slots meanwhile: nothing was changed")
        changes = {name: (draft.wrap(name, root), draft.strength) for name, draft in drafts.items()}
        device_id = self.store._now.container.device_id
        return slots.revise(self._index, self._vault, device_id, changes, removed, same_grid)
