"""`biokey passphrase`, and opening every slot, which a new root needs too."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING

from biokey.cli import common, enrolling
from biokey.errors import InvalidArgument, NoMatch

if TYPE_CHECKING:
    from biokey.keystore.slots import Inks
    from biokey.keystore.store import Keystore, SlotInfo
    from biokey.keystore.unlocked import Unlocked

MAX_FILES = 24

EXAMPLES = """\
examples:
  biokey passphrase
  biokey passphrase --ink tablet.csv --ink phone.csv --new-passphrase-file new.txt
  biokey passphrase --no-passphrase

Each slot is rewritten, which takes one sample of each of its writings. No key changes."""


def configure_passphrase(parser: ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    enrolling.add_new_passphrase_options(parser, "--new-passphrase-file")
    add_every_slot_options(parser)


def run_passphrase(args: Namespace) -> None:
    store = common.open_keystore(args)
    if not (args.new_passphrase_file or args.no_passphrase or common.interactive()):
        raise InvalidArgument("give --new-passphrase-file, or --no-passphrase to remove it")
    had_one = store.has_passphrase
    with open_every_slot(args, store, "Change the passphrase", every_writing=True) as unlocked:
        removed, new = unlocked.unopened_slots, enrolling.new_passphrase(args)
        unlocked.change_passphrase(new, passphrase_bits=args.passphrase_bits, remove_unopened=True)
    common.say(f"The keystore now has {'the new' if new else 'no'} passphrase. No key has changed.")
    report_removed(removed)
    enrolling.old_copy_notice("the old passphrase" if had_one else "handwriting and no passphrase")


def add_every_slot_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--remove-others",
        action="store_true",
        help="remove the slots that you give no handwriting for",
    )
    common.add_unlock_options(parser)


def report_removed(names: list[str]) -> None:
    if names:
        common.say(f"Removed slots: {', '.join(names)}. 'biokey slot add' enrolls them again.")


def open_every_slot(
    args: Namespace, store: Keystore, reason: str, *, every_writing: bool = False
) -> Unlocked:
    """Open each slot that the user can, and get consent to remove the rest."""
    files = common.ink_files(args.ink)
    if len(files) > MAX_FILES:
        raise InvalidArgument(f"give at most {MAX_FILES} ink files")
    slots = store.slots if args.slot is None else (store.slot(args.slot),)
    if args.remove_others and not files:
        slots = slots[:1]
    passphrase = common.current_passphrase(store, args.passphrase_file)
    opened: list[Unlocked] = []

    def attempt(name: str, ink: Inks) -> None:
        if opened:
            opened[0].open_slot(name, ink)
        else:
            opened.append(store.unlock(ink, passphrase=passphrase, slot=name))

    unused, errors = list(files), []
    for slot in slots:
        if every_writing:
            slot = slot._replace(require=len(slot.writings))
        title = f"{reason}: open the slot {slot.name!r}"
        for group in _groups(slot, files):
            try:
                common.obtain_for([slot], group, title, partial(attempt, slot.name))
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
    _require_consent(args, opened[0].unopened_slots)
    return opened[0]


def _groups(slot: SlotInfo, files: list[str]) -> list[tuple[str, ...]]:
    """The sets of files that may be meant for a slot, largest first."""
    named = tuple(file for file in files if file.partition("=")[0] in slot.writings)
    if len(slot.writings) == 1:
        return [(file,) for file in files] or [()]
    sizes = range(len(slot.writings), slot.require - 1, -1)
    groups = [group for size in sizes for group in combinations(named, size)]
    return groups or [tuple(files)]


def _require_consent(args: Namespace, unopened: list[str]) -> None:
    if not unopened or args.remove_others:
        return
    problem = f"slots that were not opened cannot be rewritten: {', '.join(unopened)}"
    if not (common.interactive() and common.confirm(f"The {problem}. Remove them?")):
        raise InvalidArgument(
            f"{problem}. Give --ink for each of their writings, or pass --remove-others"
        )
