"""Asking for the passphrase and the handwriting, from files or the pad, and trying them."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import click

from biokey.capture.flows import unlock_on_pad
from biokey.capture.pad import Pad
from biokey.cli import terminal
from biokey.cli.access import Facts, KeystoreAccess
from biokey.cli.handwriting import named_paths, read_sample
from biokey.errors import InvalidArgument, NoMatch
from biokey.ink.model import Ink
from biokey.keystore.errors import UnusedSample
from biokey.keystore.locked import SlotInfo
from biokey.keystore.options import Inks
from biokey.keystore.unlocked import Unlocked

T = TypeVar("T")

# With the first try, that makes three, as for ssh and sudo.
RETYPES = 2

remove_others_option = click.option(
    "--remove-others", is_flag=True, help="remove the slots that you give no handwriting for"
)


def unlock(access: KeystoreAccess, reason: str, facts: Facts = ()) -> Unlocked:
    """Open one slot. The pad asks for the writings of the first, unless another is named."""
    slot = _slots(access)[0]
    tries = _Tries(access)
    attempt = tries.of(access.store.unlock, access.slot)
    if access.ink:
        return tries.from_files(attempt)
    return tries.on_pad(reason, facts, slot, attempt)


def open_every_slot(access: KeystoreAccess, reason: str, *, remove_others: bool) -> Unlocked:
    """Open each slot that the user can, and get consent to remove the rest."""
    first, *others = _slots(access)
    tries = _Tries(access)

    def on_pad(slot: SlotInfo, attempt: Callable[[Inks], T]) -> T:
        title = f"{reason}: open the slot {slot.name!r}"
        return tries.on_pad(title, (), slot._replace(require=slot.rewrite_needs), attempt)

    if access.ink:
        unlocked = tries.from_files(tries.of(access.store.unlock_slots, access.slot))
    else:
        unlocked = on_pad(first, tries.of(access.store.unlock, first.name))
        tries.typed = False  # It has been proved right.
        for slot in [] if remove_others else others:
            on_pad(slot, partial(unlocked.open_slot, slot.name))
    access.report_unlock(unlocked)
    if unlocked.unopened_slots and not remove_others:
        _require_consent(access, unlocked.unopened_slots)
    return unlocked


def report_removed(names: list[str]) -> None:
    if names:
        terminal.say(f"Removed slots: {', '.join(names)}. 'biokey slot add' enrolls them again.")


def _slots(access: KeystoreAccess) -> tuple[SlotInfo, ...]:
    return access.store.slots if access.slot is None else (access.store.slot(access.slot),)


def _require_consent(access: KeystoreAccess, unopened: list[str]) -> None:
    problem = f"slots that were not opened cannot be rewritten: {', '.join(unopened)}"
    access.tell("Go to your terminal", "A question is waiting there.")
    if not (terminal.interactive() and terminal.confirm(f"The {problem}. Remove them?")):
        raise InvalidArgument(
            f"{problem}. Give --ink for each of their writings, or pass --remove-others"
        )


class _Tries:
    """A miss does not tell a wrong passphrase from wrong writing, so a typed one can be retyped."""

    def __init__(self, access: KeystoreAccess) -> None:
        self._access = access
        # The files come first, so that a mistake in one wastes no typing.
        self._paths = named_paths(access.ink)
        self._samples = [
            (name, read_sample(path, svc_order=access.svc_order)) for name, path in self._paths
        ]
        self._standing = standing = access.store.guard_standing()
        if standing:
            if access.ink or standing.locked:  # The pad can sit out a wait.
                standing.check()
            access.say(f"Tries left before the guard locks: {standing.tries_left}.")
        self._passphrase = access.passphrase()
        self.typed = bool(self._passphrase) and not access.passphrase_file

    def of(self, opening: Callable[..., T], slot: str | None) -> Callable[[Inks], T]:
        """One try, with the passphrase as it then stands."""
        learn = self._access.learn
        return lambda ink: opening(ink, passphrase=self._passphrase, slot=slot, learn=learn)

    def _retype(self) -> None:
        self._passphrase = self._access.passphrase()

    def from_files(self, attempt: Callable[[Inks], T]) -> T:
        retypes = RETYPES if self.typed else 0
        while True:
            try:
                return attempt(self._samples)
            except UnusedSample as unused:
                path = self._paths[unused.index][1]
                raise NoMatch(f"{path} opens no further slot: nothing was changed") from None
            except NoMatch as miss:
                if not retypes or miss.wait or miss.tries_left == 0:
                    raise
                retypes -= 1
                self._access.say(f"Sorry: {miss}. Type the passphrase again, or nothing to stop.")
                try:
                    self._retype()
                except NoMatch:
                    raise miss from None

    def on_pad(self, reason: str, facts: Facts, slot: SlotInfo, attempt: Callable[[Inks], T]) -> T:
        def once(inks: dict[str, Ink]) -> T:
            # A lone sample is tried on every slot that one writing opens, whatever its name.
            return attempt(next(iter(inks.values())) if len(inks) == 1 else inks)

        # The first slot's success changes the standing for the next.
        standing, self._standing = self._standing or self._access.store.guard_standing(), None
        return unlock_on_pad(
            self._access.pad(Pad, reason, facts),
            once,
            writings=slot.writings,
            require=slot.require,
            has_passphrase=bool(self._passphrase),
            retype_passphrase=self._retype if self.typed else None,
            tries_left=standing.tries_left if standing else None,
            wait=standing.wait if standing else 0.0,
        )
