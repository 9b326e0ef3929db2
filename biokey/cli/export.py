"""`biokey export`: the one command that lets a private key out, and only into a private file."""

from argparse import ArgumentParser, Namespace

from biokey.cli import common, streams
from biokey.cli.pubkey import add_format_options
from biokey.errors import InvalidArgument
from biokey.integrations import formats


def configure_export(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a new file, which only you can read")
    add_format_options(parser, formats.PRIVATE)
    common.add_unlock_options(parser)
    parser.epilog = """\
The file is not encrypted: whoever reads it has the key, without your handwriting.

examples:
  biokey export key.pem
  biokey export id_ed25519 --format openssh
  biokey export token.jwk --format jwk --label tokens"""


def run_export(args: Namespace) -> None:
    name, kind = formats.choose(formats.PRIVATE, args.format, args.type)
    if args.file == "-":
        raise InvalidArgument("a private key goes only to a file: name one")
    reason = f"Export the private key {args.label!r} to {streams.describe(args.file)}"
    with streams.open_output(args.file) as target, common.unlock(args, reason) as unlocked:
        key = formats.derive_key(unlocked.keys, kind, args.label)
        target.write(formats.private_key(key, name).encode())
    common.say(f"Wrote the private {kind} key to {args.file!r}. It needs no handwriting: guard it.")
