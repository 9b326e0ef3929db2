"""`biokey evaluate`, and the options and output that `biokey audit` shares with it."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping
from dataclasses import fields
from importlib import import_module
from typing import TYPE_CHECKING, Any

from biokey.cli.research import add_research_options, open_runner, positive, print_json
from biokey.errors import InvalidArgument

if TYPE_CHECKING:
    from biokey.analysis.corpus import Corpus
    from biokey.analysis.evaluate.protocol import CrossValidation, Protocol
    from biokey.analysis.parallel import Runner
    from biokey.hashing.profile import Profile


def configure_evaluate(parser: argparse.ArgumentParser) -> None:
    add_protocol_options(parser)
    parser.add_argument(
        "--curve", action="store_true", help="repeat with narrower and wider intervals"
    )
    parser.add_argument(
        "--impostors",
        type=positive,
        metavar="N",
        help="other writers who try each enrollment (default: all)",
    )


def run_evaluate(args: argparse.Namespace) -> None:
    from biokey.analysis.evaluate.run import WIDTHS, evaluate
    from biokey.analysis.evaluate.tables import as_page, as_text

    widths = WIDTHS if args.curve else ()
    with open_runner(args) as runner:
        setting = read_protocol_options(args, runner)
        results = evaluate(*setting, widths=widths, impostors=args.impostors, runner=runner)
    publish(args, results, as_text, as_page)


def add_protocol_options(parser: argparse.ArgumentParser) -> None:
    add_research_options(parser)
    add = parser.add_argument_group("what is enrolled").add_argument
    add("--profile", metavar="P", help="a built-in profile's name, or a profile file")
    add("--samples", type=positive, default=6, metavar="N", help="samples to enroll (default: 6)")
    add("--strict", action="store_true", help="enroll with the strict setting")
    add("--later", action="store_true", help="take half of the samples from the later sitting")
    add("--min-bits", type=float, metavar="B", help="refuse below B bits; 0 refuses nothing")
    add("--kinds", type=_names, default=(), metavar="A,B", help="use only these kinds of writing")
    add("--writings", type=positive, default=1, metavar="N", help="kinds of writing in each key")
    add("--require", type=positive, metavar="K", help="how many of them unlock (default: all)")
    add("--writers", type=positive, metavar="N", help="enroll only the first N writers")
    add = parser.add_argument_group("cross-validation").add_argument
    add("--folds", type=positive, metavar="K", help="retrain without each of K folds of writers")
    add("--train", nargs="+", metavar="CORPUS", help="corpora to retrain on (default: CORPUS)")


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def read_protocol_options(
    args: argparse.Namespace, runner: Runner
) -> tuple[Corpus, Profile | CrossValidation, Protocol]:
    from biokey.analysis.corpus import load_corpus
    from biokey.analysis.evaluate.protocol import CrossValidation, Protocol
    from biokey.hashing.registry import load_profile

    if args.report:
        import_module("biokey.analysis.report.charts")  # A missing extra stops us before the work.
    protocol = Protocol(**{field.name: getattr(args, field.name) for field in fields(Protocol)})
    if not (args.folds or args.train):
        profile = load_profile(args.profile)
        return load_corpus(args.corpus, runner), profile, protocol
    if args.profile:
        raise InvalidArgument("--folds and --train make their own profiles: leave out --profile")
    training = args.train or [args.corpus]
    corpora = {path: load_corpus(path, runner) for path in dict.fromkeys([args.corpus, *training])}
    source = CrossValidation([corpora[p] for p in training], args.folds or CrossValidation.folds)
    return corpora[args.corpus], source, protocol


def publish(
    args: argparse.Namespace,
    results: Mapping[str, Any],
    as_text: Callable[[Mapping[str, Any]], str],
    as_page: Callable[[Mapping[str, Any]], str],
) -> None:
    if args.json:
        print_json(results)
    else:
        print(as_text(results))
    if args.report:
        args.report.write_text(as_page(results), encoding="utf-8")
