"""`biokey audit`."""

from typing import Any

import click

from biokey.analysis.audit.run import audit
from biokey.analysis.audit.tables import as_page, as_text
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
def audit_command(publication: Publication, work: Work, search_bits: int, **setting: Any) -> None:
    """Attack enrollments, and set the cost beside the claims."""
    with work.runner() as runner:
        results = audit(
            *read_setting(work, runner, **setting), search_bits=search_bits, runner=runner
        )
    publication.publish(results, lambda: as_text(results), lambda: as_page(results))
