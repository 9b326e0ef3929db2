"""`biokey fuse`."""

import click

from biokey.analysis.fusion.protocol import fuse
from biokey.analysis.report.fusion import fusion_page, fusion_text
from biokey.cli import options
from biokey.cli.research import Publication, Work, profile_option, research_options
from biokey.hashing.registry import load_profile


@options.command()
@research_options
@profile_option("scheidat2008 if the ink has its channels, or vielhauer2004")
@click.option("--tolerance", type=int, metavar="PERCENT", help="one tolerance for all features")
def fuse_command(
    corpus: str,
    kinds: tuple[str, ...],
    publication: Publication,
    work: Work,
    profile: str | None,
    tolerance: int | None,
) -> None:
    """Equal error rates of distances and their fusion."""
    loaded = None if profile is None else load_profile(profile)
    with work.runner() as runner:
        writers = work.load(corpus, runner)
        results = fuse(writers, loaded, tolerance=tolerance, kinds=kinds or None, runner=runner)
    publication.publish(
        results.as_json(), lambda: fusion_text(results), lambda: fusion_page(results)
    )
