"""What the commands that write slots share: samples, a new passphrase, a new recovery phrase."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from biokey import files
from biokey.cli.common import ask_hidden, interactive, read_passphrase, say
from biokey.errors import BiokeyError, InvalidArgument

if TYPE_CHECKING:
    from biokey.extractor.strength import Strength
    from biokey.keystore.disk import Disk
    from biokey.keystore.slots import Options, Source
    from biokey.keystore.unlocked import Unlocked


def add_sample_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="[NAME=]FILE",
        help="samples, six of each writing (default: write in the browser)",
    )
    group = parser.add_argument_group("handwriting")
    add = group.add_argument
    add("--writing", action="append", metavar="NAME", help="a writing to ask for (up to five)")
    add("--require", type=int, metavar="K", help="how many of the writings unlock (default: all)")
    add("--samples", type=int, default=6, metavar="N", help="samples to ask for (default: 6)")
    add("--strict", action="store_true", help="admit fewer forgers, and need more tries yourself")
    add("--profile", metavar="NAME|FILE", help="a built-in profile, or one from 'biokey train'")
    add("--min-bits", type=float, metavar="BITS", help="refuse handwriting weaker than this")


def slot_options(args: Namespace) -> Options:
    return {
        "profile": args.profile,
        "min_bits": args.min_bits,
        "require": args.require,
        "strict": args.strict,
    }


def sample_source(args: Namespace, reason: str, writings: Sequence[str] | None = None) -> Source:
    from biokey.cli.handwriting import obtain_enrollment

    if not args.files:
        _check_samples(args)
    return lambda build, check: obtain_enrollment(
        args.files,
        writings=args.writing or writings,
        reason=reason,
        build=build,
        check=check,
        require=args.require,
        samples=args.samples,
    )


def _check_samples(args: Namespace) -> None:
    """Refuse, before anyone writes, a number of samples that cannot be enrolled."""
    from biokey.extractor.enrollment import MAX_SAMPLES
    from biokey.hashing.registry import load_profile

    profile = load_profile(args.profile)
    if not profile.min_samples <= args.samples <= MAX_SAMPLES:
        raise InvalidArgument(
            f"the profile {profile.name} takes {profile.min_samples} to {MAX_SAMPLES} samples, "
            f"not {args.samples}"
        )


def add_new_passphrase_options(parser: ArgumentParser, option: str = "--passphrase-file") -> None:
    group = parser.add_argument_group("new passphrase")
    either = group.add_mutually_exclusive_group()
    either.add_argument(
        option, dest="new_passphrase_file", metavar="FILE", help="read it here (default: ask)"
    )
    either.add_argument("--no-passphrase", action="store_true", help="have none, and do not ask")
    group.add_argument(
        "--passphrase-bits",
        type=float,
        default=0.0,
        metavar="BITS",
        help="its strength, if you chose it at random (default: it counts as 0)",
    )


def new_passphrase(args: Namespace, default_file: str | None = None) -> str:
    """From a file, or offered on a terminal. Without either, there is none."""
    if args.no_passphrase:
        return ""
    if file := args.new_passphrase_file or default_file:
        if passphrase := read_passphrase(file):
            return passphrase
        raise InvalidArgument(f"{file} is empty: to have no passphrase, pass --no-passphrase")
    while interactive() and (passphrase := ask_hidden("New passphrase (empty for none): ")):
        if ask_hidden("The same passphrase again: ") == passphrase:
            return passphrase
        say("The passphrases differ. Try again.")
    return ""


def add_phrase_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--phrase-file",
        metavar="FILE",
        help="write the recovery phrase to this new file (default: show it on the terminal, "
        "or without one write it beside the device secret)",
    )


def phrase_path(disk: Disk, fingerprint: str) -> str:
    """Where a phrase goes by default: never with the keystore's backups."""
    return os.path.join(disk.devices.folder, f"recovery-phrase-{fingerprint[:8]}.txt")


@contextmanager
def phrase_delivery(disk: Disk, file: str | None) -> Iterator[Callable[[str], None]]:
    """Hand over a new phrase before its keystore is saved, and take it back if that fails."""
    from biokey.keystore import format, phrase

    if file:
        files.refuse_existing(file)
        taken = {os.path.realpath(p) for p in (disk.path, disk.devices.describe(b""))}
        if os.path.realpath(file) in taken:
            raise InvalidArgument("the recovery phrase needs a file of its own")
        if not os.path.isdir(os.path.dirname(os.path.abspath(file))):
            raise InvalidArgument(f"the folder for {file} does not exist")
    written: dict[str, bytes] = {}

    def deliver(words: str) -> None:
        if not file and interactive():
            return _show(words.split())
        fingerprint = format.fingerprint_of(phrase.decode(words))
        path = os.path.abspath(file or phrase_path(disk, fingerprint.hex()))
        files.make_folder(os.path.dirname(path))
        files.write_private(path, f"{words}\n".encode())
        written[path] = fingerprint

    try:
        yield deliver
    except BaseException:
        for path, fingerprint in written.items():
            with suppress(BiokeyError, OSError):  # If in doubt, the phrase stays.
                if not os.path.exists(disk.path) or format.parse(disk.read())[0] != fingerprint:
                    files.discard(path)
        raise
    for path in written:
        say(f"Recovery phrase: {path}")
        say("  It alone gives every key. Copy it to paper, then delete that file.")


def _show(words: list[str]) -> None:
    cells = [f"{place:>2}. {word:<9}" for place, word in enumerate(words, 1)]
    say("\nYour recovery phrase. It is shown only now, so write it on paper:\n")
    for start in range(0, len(cells), 5):
        say("  " + " ".join(cells[start : start + 5]).rstrip())
    say("\nIt alone gives every key, to you if your hand changes, and to anyone who reads it.\n")


def report_keystore(unlocked: Unlocked) -> None:
    say(f"Keystore: {unlocked.store.path}")
    say(f"Device secret: {unlocked.store.device_secret_place}")
    say(f"Fingerprint: {unlocked.store.fingerprint}")
    report_strength(unlocked.keys.strength)


def report_strength(strength: Strength) -> None:
    say(
        f"Strength: {int(strength.bits_with_device_secret)} bits if the keystore is stolen, "
        f"{int(strength.bits_if_both_stolen)} if the device secret is stolen with it."
    )
    say(f"  {strength.advice}")


def old_copy_notice(what: str) -> None:
    say(f"An old copy of the file still opens with {what}.")
    say("To end that, run 'biokey rotate device-secret'.")
