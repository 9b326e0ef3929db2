"""`biokey encrypt` and `biokey decrypt`."""

import io
import re
import sys
from argparse import ArgumentParser, Namespace
from typing import Any, BinaryIO

from biokey.cli import common, streams
from biokey.cli.pubkey import add_label_option, known_public_key
from biokey.errors import InvalidArgument
from biokey.integrations import age, age_keys

MAX_RECIPIENTS_FILE = 1024 * 1024  # Bytes.


def configure_encrypt(parser: ArgumentParser) -> None:
    _add_shared_options(parser)
    parser.add_argument(
        "-r",
        "--recipient",
        metavar="KEY",
        action="append",
        default=[],
        help="an age1... or SSH public key; needs no keystore (default: your own key)",
    )
    parser.add_argument(
        "-R",
        "--recipients-file",
        metavar="FILE",
        action="append",
        default=[],
        help="a file of such keys, one a line",
    )
    parser.add_argument("-a", "--armor", action="store_true", help="write text, not binary")
    common.add_keystore_options(parser)
    parser.epilog = """\
No handwriting is needed. If you name recipients, only they can decrypt.

examples:
  biokey encrypt notes.txt -o notes.age
  tar c photos | biokey encrypt > photos.tar.age
  biokey encrypt notes.txt --armor -R alice.pub -r "$(biokey pubkey --format age)\""""


def run_encrypt(args: Namespace) -> None:
    if args.output == "-" and sys.stdout.isatty() and not args.armor:
        raise InvalidArgument("the output is binary: name a file with -o, or use --armor")
    recipients = [text.strip() for text in args.recipient]
    for path in args.recipients_file:
        text = streams.read_text(path, MAX_RECIPIENTS_FILE, "a file of recipients")
        lines = (line.strip() for line in text.splitlines())
        recipients += [line for line in lines if line and not line.startswith("#")]
    if not args.recipient and not args.recipients_file:
        public = known_public_key(common.open_keystore(args), "x25519", args.label)
        recipients = [age_keys.recipient(public)]
    with (
        streams.open_input(args.file) as source,
        streams.open_output(args.output, replace=args.force, source=args.file) as target,
    ):
        age.encrypt(source, target, recipients, armor=args.armor)


def configure_decrypt(parser: ArgumentParser) -> None:
    _add_shared_options(parser)
    common.add_unlock_options(parser)
    parser.epilog = """\
It opens any age file sent to your age or SSH public key. With -o, the file appears only
once all of it is authenticated. On standard output, a damaged file stops part way.

examples:
  biokey decrypt notes.age -o notes.txt
  biokey decrypt photos.tar.age | tar x"""


def run_decrypt(args: Namespace) -> None:
    with (
        streams.open_input(args.file) as source,
        streams.open_output(args.output, replace=args.force, source=args.file) as target,
    ):
        ciphertext = age.Ciphertext(source)
        with common.unlock(args, f"Decrypt {streams.describe(args.file)}") as unlocked:
            keys = unlocked.keys.x25519(args.label), unlocked.keys.ed25519(args.label)
        ciphertext.decrypt(_TextOnly(target) if target.isatty() else target, *keys)


class _TextOnly(io.BytesIO):
    """Anyone can send a file, and its control codes must not steer the terminal."""

    def __init__(self, terminal: BinaryIO) -> None:
        self._terminal, self._last = terminal, b""

    def write(self, data: Any) -> int:
        if re.search(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\xc2[\x80-\x9f]", self._last + data):
            raise InvalidArgument("the file is not plain text: name a file for it with -o")
        self._last = data[-1:]
        return self._terminal.write(data)


def _add_shared_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", nargs="?", default="-", help="of any size (default: standard input)"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", default="-", help="default: standard output"
    )
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    add_label_option(parser)
