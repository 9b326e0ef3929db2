"""`biokey slot`: the ways into a keystore."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from biokey.cli import common, enrolling
from biokey.cli.parser import add_actions
from biokey.errors import InvalidArgument

if TYPE_CHECKING:
    from biokey.keystore.store import Keystore, SlotInfo

EXAMPLES = """\
examples:
  biokey slot add phone                   unlock, then write on the other device
  biokey slot add word word*.csv --ink sample.csv
  biokey slot reenroll main new*.csv --ink sample.csv
  biokey slot remove phone

No key changes. If no slot opens any more, run 'biokey recover'."""


def configure_slot(parser: ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    listing, add, reenroll, remove = add_actions(
        parser,
        list="print the slots, without handwriting",
        add="enroll one more way in: a second tablet, a finger, a new secret word",
        reenroll="replace a slot's handwriting",
        remove="remove a slot, unless it is the last",
    )
    common.add_keystore_options(listing)
    for action in (add, reenroll, remove):
        action.add_argument("name", metavar="SLOT", help="the slot's name")
        if action is not remove:
            enrolling.add_sample_options(action)
        common.add_unlock_options(action)


def describe(slot: SlotInfo) -> str:
    count = len(slot.writings)
    share = "" if count == 1 else "all of " if slot.require == count else f"any {slot.require} of "
    return f"{share}{', '.join(slot.writings)} (profile {slot.profile_name})"


def run_slot(args: Namespace) -> None:
    store = common.open_keystore(args)
    if args.action == "list":
        for slot in store.slots:
            print(f"{slot.name}\t{describe(slot)}")
    elif args.action == "remove":
        name = store.check_removal(args.name)
        if not (args.slot or common.ink_files(args.ink)):  # The pad proves a slot that stays.
            args.slot = next(slot.name for slot in store.slots if slot.name != name)
        with common.unlock(args, f"Unlock, to remove the slot {name!r}", store) as unlocked:
            unlocked.remove_slot(name)
        common.say(f"Removed the slot {name!r}.")
        enrolling.old_copy_notice("its handwriting")
    else:
        _enroll(args, store)


def _enroll(args: Namespace, store: Keystore) -> None:
    adding, writings = args.action == "add", None
    if adding:
        if os.path.isfile(args.name) and args.files:
            raise InvalidArgument(f"{args.name} is a file: give the slot's name before the samples")
        name = store.check_new_slot(args.name)
    else:
        old = store.slot(args.name)
        name, args.profile = old.name, args.profile or store.slot_profile(old.name)
        named = {file.partition("=")[0] for file in args.files if "=" in file}
        if not args.writing and named <= set(old.writings):
            writings, args.require = old.writings, args.require or old.require
    source = enrolling.sample_source(args, f"Enroll the slot {name!r}", writings)
    with common.unlock(args, f"Unlock, to {args.action} the slot {name!r}", store) as unlocked:
        enroll = unlocked.add_slot if adding else unlocked.reenroll
        enroll(name, source, **enrolling.slot_options(args))
        common.say(f"Slot {name!r}: {describe(store.slot(name))}. No key has changed.")
        enrolling.report_strength(unlocked.keys.strength)
    if not adding:
        enrolling.old_copy_notice("the earlier handwriting")
