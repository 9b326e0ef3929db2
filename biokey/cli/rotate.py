"""`biokey rotate`."""

from argparse import ArgumentParser, Namespace

from biokey.cli import common, enrolling
from biokey.cli.parser import add_actions
from biokey.cli.passphrase import add_every_slot_options, open_every_slot, report_removed
from biokey.errors import BiokeyError

EXAMPLES = """\
examples:
  biokey rotate device-secret
  biokey rotate device-secret --to /media/stick/biokey-secret
  biokey rotate root"""

ROOT_WARNING = """\
A new root changes every derived key: SSH, age, wallet and symmetric. Funds stay at the old
addresses, and files stay encrypted to the old keys, until you move them."""


def configure_rotate(parser: ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    device, root = add_actions(
        parser,
        device_secret="replace the device secret: no handwriting, and no key changes",
        root="after a leaked phrase, move the secrets to a new root: every key changes",
    )
    either = device.add_mutually_exclusive_group()
    either.add_argument("--to", metavar="FILE", help="keep the new secret in this new file")
    either.add_argument(
        "--to-default", action="store_true", help="keep it in the keychain, or the private folder"
    )
    common.add_keystore_options(device)
    root.epilog = ROOT_WARNING
    enrolling.add_phrase_option(root)
    add_every_slot_options(root)


def run_rotate(args: Namespace) -> None:
    (_rotate_root if args.action == "root" else _rotate_device_secret)(args)


def _rotate_device_secret(args: Namespace) -> None:
    from biokey.keystore.devices import MachineStore

    store = common.open_keystore(args)
    store.rotate_device_secret(MachineStore() if args.to_default else args.to)
    common.say(f"New device secret: {store.device_secret_place}")
    common.say("The old one is deleted. No key has changed.")
    if args.to:
        common.say("From now on, name that file with --device-secret or BIOKEY_DEVICE_SECRET.")
    common.say(
        "An old copy of the file now opens only with the recovery phrase, or with handwriting\n"
        "and a copy of the old device secret. Make a new backup."
    )


def _rotate_root(args: Namespace) -> None:
    from biokey.keystore.unlocked import OLD_PHRASE

    store = common.open_keystore(args)
    old = OLD_PHRASE + store.fingerprint
    if common.interactive() and not common.confirm(f"{ROOT_WARNING}\nGo on?"):
        raise BiokeyError("cancelled: nothing was changed")
    with (
        enrolling.phrase_delivery(store.disk, args.phrase_file) as deliver,
        open_every_slot(args, store, "Move to a new root, which changes every key") as unlocked,
    ):
        removed = unlocked.unopened_slots
        unlocked.rotate_root(remove_unopened=True, on_phrase=deliver)
        common.say(f"Moved to the new root {store.fingerprint}, under a new device secret.")
        report_removed(removed)
        common.say(ROOT_WARNING)
        common.say(f"The old phrase, for 'biokey recover', is now the stored secret {old}.")
        common.say(
            "It still gives the old keys, and every secret in an old copy of the file: change\n"
            "those secrets where they are used."
        )
        common.backup_notice(store)
