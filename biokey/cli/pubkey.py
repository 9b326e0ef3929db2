"""`biokey pubkey`, and the choice of a key that other commands share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from biokey.cli import common
from biokey.errors import BiokeyError
from biokey.integrations import formats
from biokey.keystore.contents import clean_name
from biokey.keystore.format import DEFAULT_LABEL

if TYPE_CHECKING:
    from biokey.keystore.store import Keystore
    from biokey.keystore.unlocked import Unlocked


def label(text: str) -> str:
    return clean_name(text, "label")


def add_label_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--label",
        default=DEFAULT_LABEL,
        type=label,
        help="which key; each label gives an unrelated one (default: %(default)s)",
    )


def add_format_options(parser: ArgumentParser, table: dict[str, tuple[str, ...]]) -> None:
    parser.add_argument("--format", choices=table, help="default: the first that holds the type")
    parser.add_argument(
        "--type", choices=formats.KINDS, help="default: x25519 for age, and otherwise ed25519"
    )
    add_label_option(parser)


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


def configure_pubkey(parser: ArgumentParser) -> None:
    add_format_options(parser, formats.PUBLIC)
    common.add_unlock_options(parser)
    parser.epilog = """\
This needs no handwriting, except once for each new label and for ML-DSA.

examples:
  biokey pubkey > id_biokey.pub
  biokey pubkey --format age
  biokey pubkey --format age-identity > identity.txt    (for age -d -i; holds no secret)
  biokey pubkey --format pem --type ml-dsa-65"""


def run_pubkey(args: Namespace) -> None:
    name, kind = formats.choose(formats.PUBLIC, args.format, args.type)
    store = common.open_keystore(args)
    public = store.public_key(kind, args.label)
    if public is None:
        with common.unlock(args, f"Derive the public key {args.label!r}", store) as unlocked:
            public = record_public_key(unlocked, kind, args.label)
    print(formats.public_key(public, name, kind, args.label), end="")
