"""`biokey slot` and `biokey learning`: the ways into a keystore."""

import os

import click

from biokey.cli import enrolling, options, streams
from biokey.cli.access import KeystoreAccess, keystore_options, unlock_options
from biokey.cli.enrolling import NewSlot
from biokey.cli.handwriting import named_paths
from biokey.cli.strength import describe
from biokey.errors import InvalidArgument
from biokey.keystore.slots import SUPERSEDED
from biokey.keystore.unlocked import Unlocked

_name_argument = click.argument("name", metavar="SLOT", help="the slot's name")


@options.group()
def slot_command() -> None:
    """List, add, re-enroll and remove handwriting.

    No key changes. If no slot opens any more, run 'biokey recover'.

    \b
    examples:
      biokey slot add phone                   unlock, then write on the other device
      biokey slot add word word*.csv --ink sample.csv
      biokey slot reenroll main new*.csv --ink sample.csv
      biokey slot remove phone
    """


@slot_command.command("list")
@keystore_options
def list_slots(access: KeystoreAccess) -> None:
    """Print the slots, without handwriting."""
    access.store.require_proof()
    for slot in access.store.slots:
        streams.echo(f"{slot.name}\t{describe(slot)}")


@slot_command.command("add")
@_name_argument
@enrolling.new_slot_options
@unlock_options
def add_slot(access: KeystoreAccess, name: str, new_slot: NewSlot) -> None:
    """Enroll one more way in: a second tablet, a finger, a new secret word."""
    if os.path.isfile(name) and new_slot.files:
        raise InvalidArgument(f"{name} is a file: give the slot's name before the samples")
    name = access.store.check_new_slot(name)
    source = new_slot.source(access, f"Enroll the slot {name!r}")
    with access.unlock(f"Unlock, to add the slot {name!r}") as unlocked:
        unlocked.add_slot(name, source, **new_slot.settings)
        _report(access, unlocked, name)


@slot_command.command("reenroll")
@_name_argument
@enrolling.new_slot_options
@enrolling.keep_secret_option
@unlock_options
def reenroll_slot(
    access: KeystoreAccess, name: str, new_slot: NewSlot, keep_device_secret: bool
) -> None:
    """Replace a slot's handwriting.

    Its settings stay unless you change them, but a biokey1 slot moves to the default profile.
    """
    old = access.store.slot(name)
    named = {writing for writing, _ in named_paths(new_slot.files) if writing}
    if not new_slot.writings and named <= set(old.writings):
        new_slot.writings, new_slot.require = old.writings, new_slot.require or old.require
    kept = access.store.slot_profile(old.name)
    source = new_slot.source(
        access, f"Enroll the slot {old.name!r}", None if kept == SUPERSEDED else kept
    )
    with access.unlock(f"Unlock, to re-enroll the slot {old.name!r}") as unlocked:
        unlocked.reenroll(
            old.name, source, keep_device_secret=keep_device_secret, **new_slot.settings
        )
        _report(access, unlocked, old.name)
    enrolling.report_revocation(access, "the earlier handwriting", kept=keep_device_secret)


@slot_command.command("remove")
@_name_argument
@enrolling.keep_secret_option
@unlock_options
def remove_slot(access: KeystoreAccess, name: str, keep_device_secret: bool) -> None:
    """Remove a slot, unless it is the last."""
    name = access.store.check_removal(name)
    if not (access.slot or access.ink):  # The pad proves a slot that stays.
        access.slot = next(slot.name for slot in access.store.slots if slot.name != name)
    with access.unlock(f"Unlock, to remove the slot {name!r}") as unlocked:
        unlocked.remove_slot(name, keep_device_secret=keep_device_secret)
    access.done(f"Removed the slot {name!r}.")
    enrolling.report_revocation(access, "its handwriting", kept=keep_device_secret)


@options.command()
@click.argument("setting", required=False, type=click.Choice(["on", "off"]), help="to change it")
@unlock_options
def learning_command(access: KeystoreAccess, setting: str | None) -> None:
    """Show or set whether unlocks follow your hand.

    With learning, each unlock moves the slot a little toward the sample that opened it, so that it
    keeps opening as your hand changes. --no-learn and BIOKEY_LEARN=off skip that for one command.
    """
    if setting is None:
        access.store.require_proof()
        streams.echo("on" if access.store.learns else "off")
        return
    access.learn = False
    with access.unlock(f"Turn learning {setting}") as unlocked:
        unlocked.set_learning(setting == "on")
    access.done(f"Learning is {setting}.")


def _report(access: KeystoreAccess, unlocked: Unlocked, name: str) -> None:
    access.done(f"Slot {name!r}: {describe(access.store.slot(name))}. No key has changed.")
    enrolling.report_strength(unlocked)
