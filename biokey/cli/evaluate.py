"""`biokey evaluate`, and the options that `biokey audit` shares with it."""

from typing import Any

import click

from biokey.analysis.corpus import Corpus
from biokey.analysis.evaluate.protocol import CrossValidation, Protocol
from biokey.analysis.evaluate.run import WIDTHS, evaluate
from biokey.analysis.evaluate.tables import as_page, as_text
from biokey.analysis.parallel import Runner
from biokey.cli import options
from biokey.cli.options import POSITIVE
from biokey.cli.research import Publication, Work, profile_option, research_options
from biokey.errors import InvalidArgument
from biokey.hashing.profile import Profile
from biokey.hashing.registry import load_profile

# Beside `publication` and `work`, these give a command the keywords of `read_setting`.
protocol_options = options.stack(
    research_options,
    profile_option("the one that enroll uses"),
    click.option(
        "--samples", type=POSITIVE, default=6, metavar="N", help="samples to enroll (default: 6)"
    ),
    click.option("--strict", is_flag=True, help="enroll with the strict setting"),
    click.option("--later", is_flag=True, help="take half of the samples from the later sitting"),
    click.option(
        "--no-pressure", "pressure", flag_value=False, default=True, help="ignore pen pressure"
    ),
    click.option("--min-bits", type=float, metavar="B", help="refuse below B bits; 0 refuses none"),
    click.option(
        "--writings", type=POSITIVE, default=1, metavar="N", help="kinds of writing in each key"
    ),
    click.option(
        "--require", type=POSITIVE, metavar="K", help="how many of them unlock (default: all)"
    ),
    click.option("--writers", type=POSITIVE, metavar="N", help="enroll only the first N writers"),
    click.option(
        "--folds", type=POSITIVE, metavar="K", help="retrain without each of K folds of writers"
    ),
    click.option(
        "--train",
        cls=options.ManyValues,
        multiple=True,
        type=options.INPUT,
        metavar="CORPUS...",
        help="corpora to retrain on (default: CORPUS)",
    ),
)


@options.command()
@protocol_options
@click.option("--no-learn", "learn", flag_value=False, default=True, help="turn learning off")
@click.option("--curve", is_flag=True, help="repeat with narrower and wider intervals")
@click.option(
    "--impostors",
    type=POSITIVE,
    metavar="N",
    help="other writers who try each enrollment (default: all)",
)
def evaluate_command(
    publication: Publication, work: Work, curve: bool, impostors: int | None, **setting: Any
) -> None:
    """Measure recovery and false accepts on a corpus."""
    with work.runner() as runner:
        results = evaluate(
            *read_setting(work, runner, **setting),
            widths=WIDTHS if curve else (),
            impostors=impostors,
            runner=runner,
        )
    publication.publish(results, lambda: as_text(results), lambda: as_page(results))


def read_setting(
    work: Work,
    runner: Runner,
    corpus: str,
    profile: str | None,
    folds: int | None,
    train: tuple[str, ...],
    **enrolling: Any,
) -> tuple[Corpus, Profile | CrossValidation, Protocol]:
    protocol = Protocol(**enrolling)
    if not (folds or train):
        loaded = load_profile(profile)
        return work.load(corpus, runner), loaded, protocol
    if profile:
        raise InvalidArgument("--folds and --train make their own profiles: leave out --profile")
    training = train or (corpus,)
    corpora = {path: work.load(path, runner) for path in dict.fromkeys([corpus, *training])}
    source = CrossValidation([corpora[path] for path in training], folds or CrossValidation.folds)
    return corpora[corpus], source, protocol
