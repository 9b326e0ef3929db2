"""`biokey guard`: running a guard, and putting a keystore under one."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

import click

from biokey.cli import options
from biokey.cli.streams import echo
from biokey.cli.terminal import say
from biokey.errors import InvalidArgument, MissingExtra
from biokey.extractor.primitives import clean_name
from biokey.guard.limits import Limits
from biokey.guard.location import INVITATION_DAYS
from biokey.guard.protocol import MAX_NAME, Machine

if TYPE_CHECKING:
    from biokey.guard.server.standalone import Folder

SHOWN_ID = 12  # Hex digits of an account's id in a listing.
MIN_ID = 6  # And the fewest that name one, so that a slip cannot revoke a stranger.

_DATA_HELP = "the guard's folder, with its certificate and database"
_data_option = click.option("--data", type=options.PLACE, required=True, help=_DATA_HELP)
_database_option = click.option(
    "--database",
    metavar="URL",
    help="postgresql://USER@HOST/NAME, which the folder then remembers (default: SQLite in it)",
)
_machine_argument = click.argument("machine", help="its name or id, as 'biokey guard list' shows")


@options.group()
def guard_command() -> None:
    """Limit a thief's tries, with a guard that never sees your handwriting.

    \b
    on the guard's machine:
      biokey guard serve --data /var/lib/biokey-guard --listen 0.0.0.0:8420
      biokey guard invite --data /var/lib/biokey-guard --address home.example:8420
    on yours:
      biokey enroll --guard INVITATION
      biokey guard move INVITATION
    """


@guard_command.command("serve")
@_data_option
@click.option("--listen", required=True, metavar="HOST:PORT", help="the address to listen on")
@_database_option
@click.option("--wait-after", default=Limits.wait_after, help="misses before it waits (default: 5)")
@click.option("--wait", default=Limits.wait_seconds, help="the first wait in seconds (default: 30)")
@click.option("--lock-after", default=Limits.lock_after, help="misses that lock it (default: 10)")
def serve(
    data: str, listen: str, database: str | None, wait_after: int, wait: float, lock_after: int
) -> None:
    """Run a guard. The first run makes its folder."""
    limits = Limits(wait_after, wait, lock_after)
    with _folder(data, database, create=True) as folder:
        _server().serve(folder, listen, limits, lambda at: say(f"The guard listens on {at}"))


@guard_command.command("invite")
@_data_option
@click.option("--address", required=True, metavar="HOST:PORT", help="where clients reach the guard")
@click.option("--name", help="what to call the machine (default: its own host name)")
@click.option(
    "--days", type=click.IntRange(1, 3650), default=INVITATION_DAYS, help="until it expires"
)
@_database_option
def invite(data: str, address: str, name: str | None, days: int, database: str | None) -> None:
    """Print an invitation, which puts one keystore under this guard."""
    name = "" if name is None else clean_name(name, "machine's name", MAX_NAME)
    with _folder(data, database, create=True) as folder:
        echo(folder.invite(address, name, days))


@guard_command.command("list")
@_data_option
def list_machines(data: str) -> None:
    """List the machines under a guard."""
    with _folder(data) as folder:
        for account in folder.database.accounts():
            _show(account.machine, account.state(time.time()))


@guard_command.command("lift")
@_machine_argument
@_data_option
def lift(machine: str, data: str) -> None:
    """As the guard's operator, end a machine's lock or wait.

    It gets all its tries again, so first make sure that its owner has it.
    """
    with _folder(data) as folder:
        chosen = _choose([a.machine for a in folder.database.accounts() if not a.revoked], machine)
        folder.database.lift(chosen.account)
    say(f"{chosen.name} has all its tries again.")


@guard_command.command("revoke")
@_machine_argument
@_data_option
def revoke(machine: str, data: str) -> None:
    """Make a lost machine's files open nothing. It cannot be undone."""
    with _folder(data) as folder:
        chosen = _choose([a.machine for a in folder.database.accounts()], machine)
        folder.database.revoke(chosen.account)
    say(f"{chosen.name} is revoked.")


def _server() -> ModuleType:
    try:
        return import_module("biokey.guard.server.standalone")
    except ModuleNotFoundError:
        raise MissingExtra("running a guard", "guard") from None


@contextmanager
def _folder(data: str, database: str | None = None, *, create: bool = False) -> Iterator[Folder]:
    folder = _server().Folder(data, database, create=create)
    with closing(folder.database):
        yield folder


def _show(machine: Machine, state: str) -> None:
    used = time.strftime("%Y-%m-%d %H:%M", time.localtime(machine.last_used))
    misses = f"{machine.misses} miss{'' if machine.misses == 1 else 'es'}"
    echo(f"{machine.account.hex()[:SHOWN_ID]}  {used}  {misses:<10}  {state:<8}  {machine.name}")


def _choose(machines: Sequence[Machine], wanted: str) -> Machine:
    """An id goes before a name, because a client chooses its own name."""
    by_id = [m for m in machines if len(wanted) >= MIN_ID and m.account.hex().startswith(wanted)]
    found = by_id or [machine for machine in machines if machine.name == wanted]
    if not found:
        raise InvalidArgument(f"no machine is called {wanted!r}: see 'biokey guard list'")
    if len(found) > 1:
        ids = ", ".join(machine.account.hex()[:SHOWN_ID] for machine in found[:10])
        raise InvalidArgument(f"several machines are called {wanted!r}, so give an id: {ids}")
    return found[0]
