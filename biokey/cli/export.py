"""`biokey export`: the one command that lets a private key out, and only into a private file."""

import click

from biokey.cli import options, streams
from biokey.cli.access import Access, unlock_options
from biokey.cli.pubkey import format_options
from biokey.errors import InvalidArgument
from biokey.integrations import formats


@options.command()
@click.argument("file", type=options.OUTPUT, help="a new file, which only you can read")
@format_options(formats.PRIVATE)
@unlock_options
def export_command(
    access: Access, file: str, format: str | None, kind: str | None, label: str
) -> None:
    """Write a private key to a file.

    The file is not encrypted: whoever reads it has the key, without your handwriting.

    \b
    examples:
      biokey export key.pem
      biokey export id_ed25519 --format openssh
      biokey export token.jwk --format jwk --label tokens
    """
    format, kind = formats.choose(formats.PRIVATE, format, kind)
    if file == "-":
        raise InvalidArgument("a private key goes only to a file: name one")
    with access.unlock(f"Export the private key {label!r} to {streams.describe(file)}") as unlocked:
        key = formats.derive_key(unlocked.keys, kind, label)
    streams.write_output(file, formats.private_key(key, format))
    access.done(f"Wrote the private {kind} key to {file!r}. It needs no handwriting: guard it.")
