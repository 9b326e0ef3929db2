"""`biokey recover`."""

import os
import sys
from argparse import ArgumentParser, Namespace

from biokey.cli import common, enrolling
from biokey.errors import InvalidArgument
from biokey.files import read_limited

EXAMPLES = """\
examples:
  biokey recover                          type the phrase, then write in the browser
  biokey recover new*.csv --backup old-keystore < phrase.txt

The phrase alone restores every derived key. Stored secrets come from the keystore's file, if it
is still in place, and from --backup. Neither needs its device secret or passphrase."""


def configure_recover(parser: ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    enrolling.add_sample_options(parser)
    add = parser.add_argument
    add("--phrase-file", metavar="FILE", help="default: ask, or read standard input")
    add("--backup", metavar="FILE", help="a copy of the old keystore, to restore its secrets")
    add("--slot", default="main", metavar="NAME", help="name the new slot")
    enrolling.add_new_passphrase_options(parser)
    common.add_keystore_options(parser)


def run_recover(args: Namespace) -> None:
    from biokey.keystore.creation import survey
    from biokey.keystore.disk import Disk
    from biokey.keystore.store import Keystore

    words = " ".join(name for name in args.files if not os.path.exists(name)).split()
    if sum(word.isalpha() for word in words) >= 12:
        raise InvalidArgument(
            "the phrase is never taken from the command line, where others can read it: "
            "clear your shell's history, and give it at the prompt or with --phrase-file"
        )
    disk, phrase = Disk(args.keystore, args.device_secret), _read_phrase(args.phrase_file)
    *_, replaced = survey(disk, phrase, args.backup, args.fingerprint)  # Before anyone writes.
    with Keystore.recover(
        phrase,
        enrolling.sample_source(args, "Enroll new handwriting for the recovered keystore"),
        disk.path,
        backup=args.backup,
        device_secret=disk.devices,
        fingerprint=args.fingerprint,
        passphrase=enrolling.new_passphrase(args, os.environ.get("BIOKEY_PASSPHRASE_FILE")),
        passphrase_bits=args.passphrase_bits,
        slot=args.slot,
        **enrolling.slot_options(args),
    ) as unlocked:
        store = unlocked.store
        common.say(
            f"Recovered, with{' a' if store.has_passphrase else 'out a'} passphrase. Every derived "
            f"key is the same. Stored secrets restored: {len(store.secret_names)}."
        )
        enrolling.report_keystore(unlocked)
    if replaced:
        common.say("The new slot replaces all earlier ones.")
    elif not args.backup:
        common.say("To restore stored secrets, run this again with --backup and the old file.")
    common.say("An old copy of the file still opens with its own handwriting and device secret.")


def _read_phrase(file: str | None) -> str:
    from biokey.keystore import phrase

    if file not in (None, "-"):
        data = read_limited(file, phrase.MAX_TEXT, "a recovery phrase")
    elif not sys.stdin.isatty():
        data = common.read_hidden("", phrase.MAX_TEXT)
    else:
        text = line = common.ask_hidden(f"Recovery phrase ({phrase.WORDS} words, not shown): ")
        while line and (count := len(phrase.split(text))) < phrase.WORDS:
            line = common.ask_hidden(f"From word {count + 1} on (empty to stop): ")
            text += " " + line
        return text
    if not data.strip():
        raise InvalidArgument("no recovery phrase was given: use standard input or --phrase-file")
    return common.decode_text(data, "the recovery phrase")
