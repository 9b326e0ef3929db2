"""`biokey pubkey`, and the choice of a key that other commands share."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from biokey.cli import options, streams
from biokey.cli.access import Access, unlock_options
from biokey.errors import BiokeyError
from biokey.integrations import formats
from biokey.keystore.contents import clean_name
from biokey.keystore.format import DEFAULT_LABEL
from biokey.keystore.store import Keystore

if TYPE_CHECKING:
    from biokey.keystore.unlocked import Unlocked

label_option = click.option(
    "--label",
    default=DEFAULT_LABEL,
    metavar="LABEL",
    callback=lambda context, parameter, text: clean_name(text, "label"),
    help=f"which key; each label gives an unrelated one (default: {DEFAULT_LABEL})",
)


def format_options(table: dict[str, tuple[str, ...]]) -> options.Decorator:
    return options.stack(
        click.option(
            "--format", type=click.Choice(table), help="default: the first that holds the type"
        ),
        click.option(
            "--type",
            "kind",
            type=click.Choice(formats.KINDS),
            help="default: x25519 for age, and otherwise ed25519",
        ),
        label_option,
    )


def known_public_key(store: Keystore, kind: str, label: str) -> bytes:
    """For commands that never ask for handwriting."""
    public = store.public_key(kind, label)
    if public is None:
        raise BiokeyError(
            f"the keystore has no public key labelled {label!r} yet: "
            f"add it with biokey pubkey --type {kind} --label LABEL"
        )
    return public


def record_public_key(unlocked: Unlocked, kind: str, label: str) -> bytes:
    """Spare the handwriting next time, unless the keystore is on a read-only disk."""
    public = formats.derive_key(unlocked.keys, kind, label).public_key().public_bytes_raw()
    with suppress(OSError):
        unlocked.record_public_key(kind, label, public)
    return public


@options.command()
@format_options(formats.PUBLIC)
@unlock_options
def pubkey_command(access: Access, format: str | None, kind: str | None, label: str) -> None:
    """Print a public key.

    This needs no handwriting, except once for each new label and for ML-DSA.

    \b
    examples:
      biokey pubkey > id_biokey.pub
      biokey pubkey --format age
      biokey pubkey --format age-identity > identity.txt    (for age -d -i; holds no secret)
      biokey pubkey --format pem --type ml-dsa-65
    """
    format, kind = formats.choose(formats.PUBLIC, format, kind)
    public = access.store.public_key(kind, label)
    if public is None:
        with access.unlock(f"Derive the public key {label!r}") as unlocked:
            public = record_public_key(unlocked, kind, label)
    streams.echo(formats.public_key(public, format, kind, label), end="")
