"""Getting handwriting, from files or the pad, and trying it on the keystore's slots."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import TypeVar

from biokey.capture.flows import unlock_on_pad
from biokey.capture.pad import Pad
from biokey.cli import terminal
from biokey.cli.access import Access, Facts
from biokey.cli.handwriting import read_one_each
from biokey.errors import BiokeyError, InvalidArgument, NoMatch
from biokey.ink.model import Ink
from biokey.keystore.locked import SlotInfo
from biokey.keystore.options import Inks
from biokey.keystore.unlocked import Unlocked

T = TypeVar("T")

MAX_FILES = 24
# With the first try, that makes three, as for ssh and sudo.
RETYPES = 2


def unlock(access: Access, reason: str, facts: Facts = ()) -> Unlocked:
    store = access.store
    slots = store.slots if access.slot is None else [store.slot(access.slot)]
    passphrase = _Passphrase(access)

    def attempt(ink: Inks) -> Unlocked:
        return store.unlock(ink, passphrase=passphrase.text, slot=access.slot)

    return passphrase.retrying(
        lambda: _obtain(access, slots, access.ink, reason, facts, attempt, passphrase)
    )


class _Passphrase:
    """A miss does not tell a wrong passphrase from wrong writing, so a typed one can be retyped."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self.text = access.passphrase()
        self.typed = bool(self.text) and not access.passphrase_file

    def retype(self) -> None:
        self.text = self._access.passphrase()

    def retrying(self, attempt: Callable[[], T]) -> T:
        """Try ink files again with a retyped passphrase. The pad has its own button for that."""
        for _ in range(RETYPES if self.typed and self._access.ink else 0):
            try:
                return attempt()
            except NoMatch as miss:
                self._access.say(f"Sorry: {miss}. Type the passphrase again, or nothing to stop.")
                try:
                    self.retype()
                except NoMatch:
                    raise miss from None
        return attempt()


def _obtain(
    access: Access,
    slots: Sequence[SlotInfo],
    files: Sequence[str],
    reason: str,
    facts: Facts,
    attempt: Callable[[Inks], T],
    passphrase: _Passphrase,
) -> T:
    """Try the files as each slot's writings. The pad asks for those of the first slot."""

    def once(inks: dict[str, Ink]) -> T:
        # A lone sample is tried on every slot that one writing opens, whatever its name.
        return attempt(next(iter(inks.values())) if len(inks) == 1 else inks)

    if not files:
        pad = access.pad(Pad, reason, facts)
        return unlock_on_pad(
            pad,
            once,
            writings=slots[0].writings,
            require=slots[0].require,
            has_passphrase=bool(passphrase.text),
            retype_passphrase=passphrase.retype if passphrase.typed else None,
        )
    misses: list[BiokeyError] = []
    errors: list[BiokeyError] = []
    for writings, require in dict.fromkeys((s.writings, s.require) for s in slots):
        try:
            return once(read_one_each(files, writings, require, access.svc_order))
        except NoMatch as miss:
            misses.append(miss)
        except InvalidArgument as error:  # The files do not fit this slot's writings.
            errors.append(error)
        if misses and len(files) == 1:
            break
    raise [*misses, *errors][0]


def open_every_slot(
    access: Access, reason: str, *, remove_others: bool, every_writing: bool = False
) -> Unlocked:
    """Open each slot that the user can, and get consent to remove the rest."""
    store, files = access.store, list(access.ink)
    if len(files) > MAX_FILES:
        raise InvalidArgument(f"give at most {MAX_FILES} ink files")
    slots = store.slots if access.slot is None else (store.slot(access.slot),)
    if remove_others and not files:
        slots = slots[:1]
    passphrase = _Passphrase(access)
    opened: list[Unlocked] = []

    def attempt(name: str, ink: Inks) -> None:
        if opened:
            opened[0].open_slot(name, ink)
        else:
            opened.append(store.unlock(ink, passphrase=passphrase.text, slot=name))

    unused, errors = list(files), []
    for slot in slots:
        if every_writing:
            slot = slot._replace(require=len(slot.writings))
        title = f"{reason}: open the slot {slot.name!r}"
        for group in _groups(slot, files):
            try:
                _obtain(access, [slot], group, title, (), partial(attempt, slot.name), passphrase)
            except (NoMatch, InvalidArgument) as error:
                if not files:
                    raise
                errors.append(error)
            else:
                unused = [file for file in unused if file not in group]
                break
    if not opened:
        raise next((error for error in errors if isinstance(error, NoMatch)), errors[0])
    if unused:  # A sample that missed must not cost its slot.
        raise NoMatch(f"{unused[0]} opens no further slot: nothing was changed")
    if not remove_others:
        _require_consent(opened[0].unopened_slots)
    return opened[0]


def _groups(slot: SlotInfo, files: list[str]) -> list[tuple[str, ...]]:
    """The sets of files that may be meant for a slot, largest first."""
    named = tuple(file for file in files if file.partition("=")[0] in slot.writings)
    if len(slot.writings) == 1:
        return [(file,) for file in files] or [()]
    sizes = range(len(slot.writings), slot.require - 1, -1)
    groups = [group for size in sizes for group in combinations(named, size)]
    return groups or [tuple(files)]


def _require_consent(unopened: list[str]) -> None:
    problem = f"slots that were not opened cannot be rewritten: {', '.join(unopened)}"
    if unopened and not (
        terminal.interactive() and terminal.confirm(f"The {problem}. Remove them?")
    ):
        raise InvalidArgument(
            f"{problem}. Give --ink for each of their writings, or pass --remove-others"
        )
