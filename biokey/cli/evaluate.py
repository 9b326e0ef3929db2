"""`biokey evaluate` and `biokey audit`, which enroll a corpus's writers by one protocol."""

from types import ModuleType
from typing import Any

import click

from biokey.analysis.audit import guard_tables, tables as audit_tables
from biokey.analysis.audit.guard import audit_guard
from biokey.analysis.audit.run import audit
from biokey.analysis.corpus import Corpus
from biokey.analysis.evaluate.protocol import CrossValidation, Protocol
from biokey.analysis.evaluate.run import WIDTHS, evaluate
from biokey.analysis.evaluate.tables import as_page, as_text
from biokey.analysis.parallel import Runner
from biokey.cli import options
from biokey.cli.options import POSITIVE
from biokey.cli.research import Publication, Work, profile_option, research_options
from biokey.cli.terminal import say
from biokey.errors import InvalidArgument
from biokey.hashing.profile import Profile
from biokey.hashing.registry import load_profile

# Beside `publication` and `work`, these give a command the keywords of `_read_setting`.
_protocol_options = options.stack(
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
@_protocol_options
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
            *_read_setting(work, runner, **setting),
            widths=WIDTHS if curve else (),
            impostors=impostors,
            runner=runner,
        )
    publication.publish(results, lambda: as_text(results), lambda: as_page(results))


@options.command()
@_protocol_options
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
        subject = _read_setting(work, runner, **setting)
        if guard:
            results, shown = audit_guard(*subject, runner=runner), guard_tables
        else:
            results, shown = audit(*subject, search_bits=search_bits, runner=runner), audit_tables
    publication.publish(results, lambda: shown.as_text(results), lambda: shown.as_page(results))


def _read_setting(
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
        writers = work.load(corpus, runner)
        if writers.name in loaded.trained_on:
            say("The profile was trained on this corpus: --folds and --train cross-validate.")
        return writers, loaded, protocol
    if profile:
        raise InvalidArgument("--folds and --train make their own profiles: leave out --profile")
    training = train or (corpus,)
    corpora = {path: work.load(path, runner) for path in dict.fromkeys([corpus, *training])}
    source = CrossValidation([corpora[path] for path in training], folds or CrossValidation.folds)
    return corpora[corpus], source, protocol
