"""`biokey audit`."""

from types import ModuleType
from typing import Any

import click

from biokey.analysis.audit import guard_tables, tables
from biokey.analysis.audit.guard import audit_guard
from biokey.analysis.audit.run import audit
from biokey.cli import options
from biokey.cli.evaluate import protocol_options, read_setting
from biokey.cli.research import Publication, Work


@options.command()
@protocol_options
@click.option(
    "--search-bits",
    type=options.POSITIVE,
    default=20,
    metavar="B",
    help="run the real search up to 2^B guesses (default and most: 20)",
)
@click.option("--guard", is_flag=True, help="attack enrollments under a guard instead")
def audit_command(
    publication: Publication, work: Work, search_bits: int, guard: bool, **setting: Any
) -> None:
    """Attack enrollments, and set the cost beside the claims."""
    shown: ModuleType
    with work.runner() as runner:
        subject = read_setting(work, runner, **setting)
        if guard:
            results, shown = audit_guard(*subject, runner=runner), guard_tables
        else:
            results, shown = audit(*subject, search_bits=search_bits, runner=runner), tables
    publication.publish(results, lambda: shown.as_text(results), lambda: shown.as_page(results))
