"""`biokey analyze` and `biokey fuse`: the experiments of the two papers."""

from typing import Any, cast

import click

from biokey.analysis.features.analyze import analyze
from biokey.analysis.fusion.protocol import fuse
from biokey.analysis.report.features import analysis_page, analysis_text
from biokey.analysis.report.fusion import fusion_page, fusion_text
from biokey.cli import options, protection, streams
from biokey.cli.research import Publication, Work, profile_option, research_options
from biokey.cli.terminal import say
from biokey.errors import InvalidArgument
from biokey.hashing.papers.profiles import variant
from biokey.hashing.profile_file import dumps
from biokey.hashing.registry import load_profile


def _splits(ctx: click.Context, param: click.Parameter, text: str) -> int | None:
    return None if text == "all" else options.POSITIVE.convert(cast(int, text), param, ctx)


@options.command()
@research_options
@profile_option("the one that enroll uses")
@click.option(
    "--samples",
    type=options.POSITIVE,
    metavar="N",
    help="samples to enroll (default: 6, or all but 1)",
)
@click.option(
    "--splits",
    default="100",
    callback=_splits,
    metavar="N|all",
    help="random splits a writer (default: 100), or all splits of the first ten samples",
)
@click.option("--seed", default=0, metavar="N", help="for the random splits (default: 0)")
@click.option(
    "--coverage",
    default=0.99,
    metavar="SHARE",
    help="the share of test samples that an estimated tolerance holds (default: 0.99)",
)
@click.option("--per-writer", is_flag=True, help="also give each writer's own estimates")
@click.option(
    "--save-profile", type=options.OUTPUT, help="save a variant of a paper's profile, with:"
)
@click.option(
    "--select",
    type=click.Choice(["low", "medium", "high"]),
    help="the features below this significance masked",
)
@click.option("--estimate-tolerances", is_flag=True, help="the tolerances of this corpus")
@click.option("--writer", metavar="NAME", help="this writer's own tolerances")
@click.option("--errors", type=int, metavar="N", help="N components corrected; 0 is an exact match")
def analyze_command(
    corpus: str,
    kinds: tuple[str, ...],
    publication: Publication,
    work: Work,
    profile: str | None,
    per_writer: bool,
    save_profile: str | None,
    select: Any,
    estimate_tolerances: bool,
    writer: str | None,
    errors: int | None,
    **measuring: Any,
) -> None:
    """Deviation, entropy and significance of each feature.

    \b
    examples:
      biokey analyze corpus --profile vielhauer2004 --report features.html
      biokey analyze corpus --profile vielhauer2004 --select low --save-profile my.profile
    """
    loaded = load_profile(profile)
    if save_profile:
        protection.check_output(save_profile)  # Keys may depend on a profile, so none is replaced.
        variant(loaded, errors)  # Refuses what it would refuse after the work.
    elif select or estimate_tolerances or writer or errors is not None:
        raise InvalidArgument(
            "--select, --estimate-tolerances, --writer and --errors need --save-profile FILE"
        )
    with work.runner() as runner:
        writers = work.load(corpus, runner)
        analysis = analyze(writers, loaded, **measuring, kinds=kinds or None, runner=runner)
    if save_profile:
        saved = variant(
            loaded,
            errors,
            mask=analysis.overall.mask(select) if select else None,
            tolerances=analysis.tolerances(writer) if estimate_tolerances or writer else None,
        )
        streams.write_output(save_profile, dumps(saved))
        say(f"Saved {saved.name}, with {len(saved.features.names)} features: {save_profile}")
    publication.publish(
        analysis.as_json(per_writer=per_writer),
        lambda: analysis_text(analysis, per_writer=per_writer),
        lambda: analysis_page(analysis, per_writer=per_writer),
    )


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
