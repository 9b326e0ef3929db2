"""`biokey derive`."""

import sys
from argparse import ArgumentParser, Namespace

from biokey.cli.common import add_unlock_options, unlock
from biokey.errors import InvalidArgument


def configure_derive(parser: ArgumentParser) -> None:
    parser.epilog = "example:\n  biokey derive backups --ink sample.csv"
    parser.add_argument("labels", nargs="+", metavar="LABEL", help="each label has its own key")
    parser.add_argument("--length", type=int, default=32, metavar="BYTES", help="default: 32")
    parser.add_argument(
        "--format", choices=("hex", "base64", "raw"), default="hex", help="default: hex"
    )
    add_unlock_options(parser)


def run_derive(args: Namespace) -> None:
    from base64 import b64encode

    from biokey.extractor.keys import Keys
    from biokey.extractor.strength import Strength

    if args.format == "raw" and sys.stdout.isatty():
        raise InvalidArgument("raw bytes would garble the terminal: redirect the output")
    for label in args.labels:  # Refuse a bad label or length before anyone writes.
        Keys(bytes(32), Strength(0)).symmetric(label, args.length)
    with unlock(args, f"Derive the key {', '.join(map(repr, args.labels))}") as unlocked:
        for label in args.labels:
            key = unlocked.keys.symmetric(label, args.length)
            if args.format == "raw":
                sys.stdout.buffer.write(key)
            else:
                print(key.hex() if args.format == "hex" else b64encode(key).decode())
