"""`biokey fuse`, and the options and output that `biokey analyze` shares with it."""

from __future__ import annotations

import argparse
from importlib import import_module

from biokey.cli.research import add_research_options, open_runner, print_json


def configure_fuse(parser: argparse.ArgumentParser) -> None:
    add_paper_options(parser, "scheidat2008 if the ink has its channels, or vielhauer2004")
    parser.add_argument(
        "--tolerance", type=int, metavar="PERCENT", help="one tolerance for all features"
    )


def run_fuse(args: argparse.Namespace) -> None:
    from biokey.analysis.corpus import load_corpus
    from biokey.analysis.fusion.protocol import fuse
    from biokey.analysis.report.fusion import fusion_page, fusion_text
    from biokey.hashing.registry import load_profile

    require_plotting(args)
    profile = None if args.profile is None else load_profile(args.profile)
    with open_runner(args) as runner:
        corpus = load_corpus(args.corpus, runner)
        results = fuse(corpus, profile, tolerance=args.tolerance, kinds=args.kinds, runner=runner)
    if args.report:
        args.report.write_text(fusion_page(results), encoding="utf-8")
    if args.json:
        print_json(results.as_json())
    else:
        print(fusion_text(results))


def add_paper_options(parser: argparse.ArgumentParser, default_profile: str) -> None:
    add_research_options(parser)
    parser.add_argument(
        "--profile", metavar="P", help=f"a profile's name or file (default: {default_profile})"
    )
    parser.add_argument(
        "--kinds",
        type=lambda text: [name.strip() for name in text.split(",")],
        metavar="A,B",
        help="use only these kinds of writing",
    )


def require_plotting(args: argparse.Namespace) -> None:
    """Stop for a missing extra before the work, not after it."""
    if args.report:
        import_module("biokey.analysis.report.charts")
