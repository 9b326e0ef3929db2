"""`biokey enroll`."""

import os
from argparse import ArgumentParser, Namespace

from biokey.cli import enrolling
from biokey.cli.common import add_keystore_options, say

EXAMPLES = """\
examples:
  biokey enroll                                           write in the browser
  biokey enroll s1.csv s2.csv s3.csv s4.csv s5.csv s6.csv
  biokey enroll --writing word --writing drawing          both unlock, together
  biokey enroll name='a*.csv' word='b*.csv' star='c*.csv' --require 2

A secret word or drawing protects far more than a signature that others have seen."""


def configure_enroll(parser: ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    enrolling.add_sample_options(parser)
    parser.add_argument("--slot", default="main", metavar="NAME", help="name the first slot")
    enrolling.add_phrase_option(parser)
    enrolling.add_new_passphrase_options(parser)
    add_keystore_options(parser, fingerprint=False)


def run_enroll(args: Namespace) -> None:
    from biokey.keystore.creation import refuse_second
    from biokey.keystore.disk import Disk
    from biokey.keystore.store import Keystore

    disk = Disk(args.keystore, args.device_secret)
    refuse_second(disk)
    with (
        enrolling.phrase_delivery(disk, args.phrase_file) as deliver,
        Keystore.create(
            enrolling.sample_source(args, "Enroll your handwriting"),
            disk.path,
            device_secret=disk.devices,
            passphrase=enrolling.new_passphrase(args, os.environ.get("BIOKEY_PASSPHRASE_FILE")),
            passphrase_bits=args.passphrase_bits,
            slot=args.slot,
            on_phrase=deliver,
            **enrolling.slot_options(args),
        ) as unlocked,
    ):
        say(f"Enrolled{', with a passphrase' if unlocked.store.has_passphrase else ''}.")
        enrolling.report_keystore(unlocked)
