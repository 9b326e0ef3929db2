"""What the commands that use a keystore share: options, prompts, opening and unlocking."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from biokey.errors import BiokeyError, InvalidArgument, NoMatch
from biokey.files import read_limited

if TYPE_CHECKING:
    from biokey.ink.model import Ink
    from biokey.keystore.slots import Inks
    from biokey.keystore.store import Keystore, SlotInfo
    from biokey.keystore.unlocked import Unlocked

T = TypeVar("T")

MAX_PASSPHRASE = 4096


def say(text: str) -> None:
    print(text, file=sys.stderr)


def add_keystore_options(parser: ArgumentParser, *, fingerprint: bool = True) -> None:
    group = parser.add_argument_group("keystore")
    group.add_argument(
        "--keystore", metavar="FILE", help="default: $BIOKEY_KEYSTORE, or your data folder's"
    )
    group.add_argument(
        "--device-secret",
        metavar="FILE",
        help="default: $BIOKEY_DEVICE_SECRET, or the keychain, or a private file",
    )
    if fingerprint:
        group.add_argument("--fingerprint", metavar="HEX", help="refuse any keystore but this one")


def add_unlock_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("unlocking")
    group.add_argument(
        "--ink",
        action="append",
        metavar="[NAME=]FILE",
        help="a sample, once for each writing (default: $BIOKEY_INK, or write in the browser)",
    )
    group.add_argument("--slot", metavar="NAME", help="the slot to open (default: any that fits)")
    group.add_argument(
        "--passphrase-file",
        metavar="FILE",
        help="read the passphrase here (default: $BIOKEY_PASSPHRASE_FILE, or ask)",
    )
    add_keystore_options(parser)


def open_keystore(args: Namespace) -> Keystore:
    from biokey.keystore.store import Keystore

    return Keystore(args.keystore, device_secret=args.device_secret, fingerprint=args.fingerprint)


def unlock(args: Namespace, reason: str, store: Keystore | None = None) -> Unlocked:
    """Unlock as the options say. `reason` tells the user what the handwriting is for."""
    return unlock_keystore(
        store or open_keystore(args),
        reason,
        files=args.ink,
        slot=args.slot,
        passphrase_file=args.passphrase_file,
    )


def unlock_keystore(
    store: Keystore,
    reason: str,
    *,
    files: Sequence[str] | None = None,
    slot: str | None = None,
    passphrase_file: str | None = None,
    ask: Callable[[str], str] | None = None,
    announce: Callable[[str], None] | None = None,
) -> Unlocked:
    """Unlock from files or the pad. `ask` and `announce` stand in for the terminal."""
    slots = store.slots if slot is None else [store.slot(slot)]
    passphrase = current_passphrase(store, passphrase_file, ask)
    return obtain_for(
        slots,
        ink_files(files),
        reason,
        lambda ink: store.unlock(ink, passphrase=passphrase, slot=slot),
        announce,
    )


def current_passphrase(
    store: Keystore, file: str | None, ask: Callable[[str], str] | None = None
) -> str:
    if not store.has_passphrase:
        return ""
    if file := file or os.environ.get("BIOKEY_PASSPHRASE_FILE"):
        passphrase = read_passphrase(file)
    elif ask or sys.stderr.isatty():
        passphrase = (ask or ask_hidden)("Passphrase: ")
    else:
        raise InvalidArgument("this keystore has a passphrase: give it with --passphrase-file")
    if not passphrase:
        raise NoMatch("this keystore needs its passphrase")
    return passphrase


def ink_files(files: Sequence[str] | None) -> list[str]:
    return list(files or filter(None, os.environ.get("BIOKEY_INK", "").split(os.pathsep)))


def obtain_for(
    slots: Sequence[SlotInfo],
    files: Sequence[str],
    reason: str,
    attempt: Callable[[Inks], T],
    announce: Callable[[str], None] | None = None,
) -> T:
    """Try the files as each slot's writings. The pad asks for those of the first slot."""
    from biokey.cli.handwriting import obtain

    misses: list[NoMatch] = []

    def once(inks: dict[str, Ink]) -> T:
        # A lone sample is tried on every slot that one writing opens, whatever its name.
        return attempt(next(iter(inks.values())) if len(inks) == 1 else inks)

    errors: list[BiokeyError] = []
    for writings, require in dict.fromkeys((s.writings, s.require) for s in slots):
        try:
            return obtain(
                files,
                writings=writings,
                require=require,
                reason=reason,
                attempt=once,
                announce=announce,
            )
        except NoMatch as miss:
            misses.append(miss)
        except InvalidArgument as error:  # The files do not fit this slot's writings.
            errors.append(error)
        if not files or (misses and len(files) == 1):
            break
    raise [*misses, *errors][0]


def interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def ask_hidden(prompt: str) -> str:
    from getpass import getpass

    try:
        return getpass(prompt)
    except EOFError:
        raise BiokeyError("cancelled") from None


def confirm(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def read_hidden(prompt: str, limit: int) -> bytes:
    """A secret from the terminal, without echo, or else every byte of standard input."""
    data = (
        os.fsencode(ask_hidden(prompt)) if sys.stdin.isatty() else sys.stdin.buffer.read(limit + 1)
    )
    if len(data) > limit:
        raise InvalidArgument(f"the input has more than {limit:,} bytes")
    return data


def decode_text(data: bytes, what: str) -> str:
    """Text as editors save it: UTF-8, or UTF-16 behind its byte order mark."""
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidArgument(f"{what} is not UTF-8 text") from None


def read_passphrase(path: str) -> str:
    """A file's one line, without its line break."""
    text = decode_text(read_limited(path, MAX_PASSPHRASE, "a passphrase"), path).strip("\r\n")
    if "\n" in text:
        raise InvalidArgument(f"{path} has several lines, and a passphrase is one")
    return text


def backup_notice(store: Keystore) -> None:
    say(f"Back up {store.path} now: the recovery phrase alone does not restore stored secrets.")
