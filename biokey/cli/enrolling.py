"""What the commands that write slots share: the samples, and a new passphrase."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import click

from biokey.capture.flows import enroll_on_pad
from biokey.capture.pad import Pad
from biokey.cli import options, streams, terminal
from biokey.cli.access import Access
from biokey.cli.handwriting import enroll_from_files
from biokey.cli.terminal import say
from biokey.errors import InvalidArgument
from biokey.extractor.body import DEFAULT_WRITING
from biokey.extractor.enrollment import MAX_SAMPLES
from biokey.extractor.strength import Strength
from biokey.hashing.profile import Profile
from biokey.hashing.registry import load_profile
from biokey.keystore.options import SampleSource, SlotOptions
from biokey.keystore.unlocked import Unlocked


@dataclass
class NewSlot:
    """The handwriting to enroll, and how."""

    files: Sequence[str]
    writings: Sequence[str]
    require: int | None
    samples: int
    strict: bool
    profile: Profile | str | None
    min_bits: float | None

    @property
    def settings(self) -> SlotOptions:
        return {
            "profile": self.profile,
            "min_bits": self.min_bits,
            "require": self.require,
            "strict": self.strict or None,
        }

    def source(self, access: Access, reason: str) -> SampleSource:
        """The samples, which the keystore asks for once it has checked all else."""
        if self.files:
            return lambda build, check: enroll_from_files(
                self.files, self.writings, build, access.svc_order
            )
        profile = load_profile(self.profile)
        if not profile.min_samples <= self.samples <= MAX_SAMPLES:
            raise InvalidArgument(
                f"the profile {profile.name} takes {profile.min_samples} to {MAX_SAMPLES} samples, "
                f"not {self.samples}"
            )
        writings = self.writings or [DEFAULT_WRITING]
        screen = partial(profile.screen_so_far, require=self.require or len(writings))
        return lambda build, check: enroll_on_pad(
            access.pad(Pad, reason),
            build,
            check,
            writings=writings,
            require=self.require,
            samples=self.samples,
            screen=None if self.min_bits == 0 else screen,
        )


new_slot_options = options.bundle(
    "new_slot",
    NewSlot,
    click.argument(
        "files",
        nargs=-1,
        type=options.INPUT,
        metavar="[[NAME=]FILE]...",
        help="samples, six of each writing (default: write in the browser)",
    ),
    click.option(
        "--writing",
        "writings",
        multiple=True,
        metavar="NAME",
        help="a writing to ask for (up to five)",
    ),
    click.option(
        "--require", type=int, metavar="K", help="how many of the writings unlock (default: all)"
    ),
    click.option("--samples", default=6, metavar="N", help="samples to ask for (default: 6)"),
    click.option(
        "--strict", is_flag=True, help="admit fewer forgers, and need more tries yourself"
    ),
    click.option(
        "--profile",
        type=options.INPUT,
        metavar="NAME|FILE",
        help="a built-in profile, or one from 'biokey train'",
    ),
    click.option(
        "--min-bits", type=float, metavar="BITS", help="refuse handwriting weaker than this"
    ),
)


@dataclass
class NewPassphrase:
    file: str | None
    none: bool
    bits: float

    def __post_init__(self) -> None:
        if self.file and self.none:
            raise InvalidArgument("give a passphrase's file or --no-passphrase, not both")

    def read(self, default_file: str | None = None) -> str:
        """From a file, or offered on a terminal. Without either, there is none."""
        if self.none:
            return ""
        if file := self.file or default_file:
            if passphrase := streams.read_passphrase(file):
                return passphrase
            raise InvalidArgument(f"{file} is empty: to have no passphrase, pass --no-passphrase")
        prompt = "New passphrase (empty for none): "
        while terminal.can_ask() and (passphrase := terminal.ask_line(prompt)):
            if terminal.ask_line("The same passphrase again: ") == passphrase:
                return passphrase
            say("The passphrases differ. Try again.")
        return ""


def new_passphrase_options(name: str = "--passphrase-file") -> options.Decorator:
    return options.bundle(
        "new_passphrase",
        NewPassphrase,
        click.option(
            name, "file", type=options.INPUT, help="read the new passphrase here (default: ask)"
        ),
        click.option("--no-passphrase", "none", is_flag=True, help="have none, and do not ask"),
        click.option(
            "--passphrase-bits",
            "bits",
            default=0.0,
            metavar="BITS",
            help="its strength, if you chose it at random (default: it counts as 0)",
        ),
    )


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
