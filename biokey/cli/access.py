"""How a command reaches the keystore: its options, opening it, and the one way to unlock it."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

import click

from biokey.cli import options, protection, streams, terminal
from biokey.errors import InvalidArgument, NoMatch
from biokey.keystore.places import locate
from biokey.keystore.store import Keystore
from biokey.text import counted, printable

if TYPE_CHECKING:
    from biokey.capture.pad import Pad
    from biokey.keystore.unlocked import Unlocked

Facts = Sequence[tuple[str, str]]


@dataclass
class KeystoreAccess:
    """One request's way to the keystore. What is left out comes from the BIOKEY_ variables.

    Use it in a `with` block. A pad that it opens stays open until the block ends, and then shows
    the error that ended it, or else `outcome`. Commands get one that is already in such a block.
    `ask` and `announce` stand in for the terminal's passphrase prompt and messages.
    """

    keystore: str | None = None
    device_secret: str | None = None
    fingerprint: str | None = None
    ink: Sequence[str] = ()
    slot: str | None = None
    passphrase_file: str | None = None
    svc_order: options.SvcOrder = None
    learn: bool | None = None
    ask: Callable[[str], str] | None = None
    announce: Callable[[str], None] | None = None

    outcome: str | None = field(default=None, init=False)
    _pad: Pad | None = field(default=None, init=False)
    _closing: ExitStack = field(default_factory=ExitStack, init=False)

    def __post_init__(self) -> None:
        from_variable = os.environ.get("BIOKEY_INK", "").split(os.pathsep)
        self.ink = list(self.ink or filter(None, from_variable))
        self.passphrase_file = self.passphrase_file or os.environ.get("BIOKEY_PASSPHRASE_FILE")
        if self.learn is None and (word := os.environ.get("BIOKEY_LEARN")):
            if (learn := click.types.BoolParamType.str_to_bool(word)) is None:
                raise InvalidArgument(f"BIOKEY_LEARN is on or off, not {word!r}")
            self.learn = learn

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            self.report_notices()
            if self._pad and self.outcome:
                self._pad.outcome = self.outcome
        finally:
            self._pad = None
            self._closing.__exit__(*error)

    @functools.cached_property
    def store(self) -> Keystore:
        """The keystore, locked."""
        return Keystore(
            self.keystore, device_secret=self.device_secret, fingerprint=self.fingerprint
        )

    def unlock(self, reason: str, facts: Facts = ()) -> Unlocked:
        """Unlock from ink files, or else on the pad, which shows `reason` and `facts` as text."""
        if self.ink:  # No pad will show them.
            for label, text in facts:
                self.say(printable(f"{label}: {text}"))
        # Handwriting needs numpy, which commands such as `pubkey` must start without.
        unlocked: Unlocked = import_module("biokey.cli.unlocking").unlock(self, reason, facts)
        self.report_unlock(unlocked)
        return unlocked

    def report_unlock(self, unlocked: Unlocked) -> None:
        if misses := unlocked.misses:
            self.warn(
                f"The guard counted {counted(misses, 'miss', 'misses')} since the last unlock. "
                "If that was not you, someone else has your keystore and its device secret: "
                "'biokey passphrase' shuts out their copy."
            )
        self.report_notices()

    def report_notices(self) -> bool:
        """Pass on what the keystore has to say, such as a new fingerprint. False if nothing."""
        notices = self.store.notices if "store" in vars(self) else []
        told = bool(notices)
        while notices:
            self.warn(notices.pop(0))
        return told

    def warn(self, message: str) -> None:
        """Say something that the pad's last screen must show too."""
        self.say(message)
        if self._pad:
            self._pad.notice = f"{self._pad.notice or ''} {message}".strip()

    def pad(self, make: Callable[..., Pad], reason: str, facts: Facts = ()) -> Pad:
        """The request's one pad, so that all its steps share a tab."""
        if self._pad is None:
            self._pad = self._closing.enter_context(make(reason, announce=self.announce))
        self._pad.reason, self._pad.facts = reason, list(facts)
        return self._pad

    def say(self, message: str) -> None:
        (self.announce or terminal.say)(message)

    def tell(self, title: str, text: str) -> None:
        """Put a message on the pad, if one is open, while the user is needed elsewhere."""
        if self._pad:
            self._pad.tell(title, text)

    def done(self, outcome: str) -> None:
        """Say what the command has achieved, on the terminal now and on the pad at the end."""
        self.outcome = outcome
        terminal.say(outcome)

    def passphrase(self) -> str:
        """The keystore's passphrase, from its file or else from the user."""
        if not self.store.has_passphrase:
            return ""
        if self.passphrase_file:
            passphrase = streams.read_passphrase(self.passphrase_file)
        elif self.ask or terminal.can_ask():
            passphrase = (self.ask or terminal.ask_line)("Passphrase: ")
        else:
            raise InvalidArgument("this keystore has a passphrase: give it with --passphrase-file")
        if not passphrase:
            raise NoMatch("this keystore needs its passphrase")
        return passphrase


def backup_notice(store: Keystore) -> None:
    terminal.say(
        f"Back up {store.path} now: the recovery phrase alone does not restore stored secrets."
    )


def _access_options(*decorators: options.Decorator) -> options.Decorator:
    def decorate(function: options.Function) -> options.Function:
        @functools.wraps(function)
        def within_block(access: KeystoreAccess, **values: Any) -> Any:
            place = locate(access.keystore, access.device_secret)
            protection.protect(place.keystore, "the keystore")
            if place.device_file:
                protection.protect(place.device_file, "the device secret")
            for path in filter(None, [access.passphrase_file, *access.ink]):
                protection.protect(path)
            with access:
                return function(access=access, **values)

        return options.bundle("access", KeystoreAccess, *decorators)(within_block)

    return decorate


_PLACES = options.stack(
    click.option(
        "--keystore", type=options.PLACE, help="default: $BIOKEY_KEYSTORE, or your data folder's"
    ),
    click.option(
        "--device-secret",
        type=options.PLACE,
        help="default: $BIOKEY_DEVICE_SECRET, or the keychain, or a private file",
    ),
)
_FINGERPRINT = click.option("--fingerprint", metavar="HEX", help="refuse any keystore but this one")
_UNLOCKING = options.stack(
    click.option(
        "--ink",
        multiple=True,
        type=options.INPUT,
        metavar="[NAME=]FILE",
        help="a sample, once for each writing (default: $BIOKEY_INK, or write in the browser)",
    ),
    options.svc_order,
    click.option(
        "--learn/--no-learn",
        default=None,
        help="whether this unlock follows your hand (default: $BIOKEY_LEARN, or as stored)",
    ),
    click.option("--slot", metavar="NAME", help="the slot to open (default: any that fits)"),
    click.option(
        "--passphrase-file",
        type=options.INPUT,
        help="read the passphrase here (default: $BIOKEY_PASSPHRASE_FILE, or ask)",
    ),
)
_ENROLLING = options.stack(
    options.svc_order,
    click.option(
        "--learn/--no-learn", default=None, help="whether later unlocks follow your hand (they do)"
    ),
)

# Each of these gives a command the argument `access`.
enroll_options = _access_options(_ENROLLING, _PLACES)
recover_options = _access_options(_ENROLLING, _PLACES, _FINGERPRINT)
keystore_options = _access_options(_PLACES, _FINGERPRINT)
unlock_options = _access_options(_UNLOCKING, _PLACES, _FINGERPRINT)
