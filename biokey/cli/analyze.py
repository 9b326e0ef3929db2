"""`biokey analyze`."""

from __future__ import annotations

import argparse
from pathlib import Path

from biokey.cli.common import say
from biokey.cli.fuse import add_paper_options, require_plotting
from biokey.cli.research import open_runner, positive, print_json
from biokey.errors import InvalidArgument
from biokey.files import refuse_existing, write_private


def configure_analyze(parser: argparse.ArgumentParser) -> None:
    add_paper_options(parser, "the one that enroll uses")
    add = parser.add_argument_group("the measurement").add_argument
    add(
        "--samples", type=positive, metavar="N", help="samples to enroll (default: 6, or all but 1)"
    )
    add(
        "--splits",
        type=lambda text: None if text == "all" else positive(text),
        default=100,
        metavar="N|all",
        help="random splits a writer (default: 100), or all splits of the first ten samples",
    )
    add("--seed", type=int, default=0, metavar="N", help="for the random splits (default: 0)")
    add(
        "--coverage",
        type=float,
        default=0.99,
        metavar="SHARE",
        help="the share of test samples that an estimated tolerance holds (default: 0.99)",
    )
    add("--per-writer", action="store_true", help="also give each writer's own estimates")
    add = parser.add_argument_group("saving a variant of a paper's profile").add_argument
    add("--save-profile", type=Path, metavar="FILE", help="write it to FILE, for use as --profile")
    add(
        "--select",
        choices=("low", "medium", "high"),
        help="mask the features below this significance",
    )
    add("--estimate-tolerances", action="store_true", help="use the tolerances of this corpus")
    add("--writer", metavar="NAME", help="use this writer's own tolerances")
    add("--errors", type=int, metavar="N", help="correct N components; 0 is an exact match")
    parser.epilog = (
        "examples:\n"
        "  biokey analyze corpus --profile vielhauer2004 --report features.html\n"
        "  biokey analyze corpus --profile vielhauer2004 --select low --save-profile my.profile"
    )


def run_analyze(args: argparse.Namespace) -> None:
    from biokey.analysis.corpus import load_corpus
    from biokey.analysis.features.analyze import analyze
    from biokey.analysis.report.features import analysis_page, analysis_text
    from biokey.hashing.papers.profiles import variant
    from biokey.hashing.profile_file import dumps
    from biokey.hashing.registry import load_profile

    require_plotting(args)
    profile = load_profile(args.profile)
    if args.save_profile:
        refuse_existing(args.save_profile)
        variant(profile, args.errors)  # Refuses what it would refuse after the work.
    elif args.select or args.estimate_tolerances or args.writer or args.errors is not None:
        raise InvalidArgument(
            "--select, --estimate-tolerances, --writer and --errors need --save-profile FILE"
        )
    options = {
        name: getattr(args, name) for name in ["samples", "splits", "seed", "coverage", "kinds"]
    }
    with open_runner(args) as runner:
        analysis = analyze(load_corpus(args.corpus, runner), profile, **options, runner=runner)
    if args.save_profile:
        estimated = args.estimate_tolerances or args.writer
        saved = variant(
            profile,
            args.errors,
            mask=analysis.overall.mask(args.select) if args.select else None,
            tolerances=analysis.tolerances(args.writer) if estimated else None,
        )
        write_private(args.save_profile, dumps(saved))
        say(f"Saved {saved.name}, with {len(saved.features.names)} features: {args.save_profile}")
    if args.report:
        args.report.write_text(analysis_page(analysis, per_writer=args.per_writer), "utf-8")
    if args.json:
        print_json(analysis.as_json(per_writer=args.per_writer))
    else:
        print(analysis_text(analysis, per_writer=args.per_writer))
