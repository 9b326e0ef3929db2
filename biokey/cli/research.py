"""What the research commands share: their options, the progress line and the output."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from biokey.analysis.parallel import Runner, cores, process_pool
from biokey.errors import InvalidArgument


def positive(text: str) -> int:
    """An argparse type: a whole number above 0."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", type=positive, metavar="N", help="processes to use (default: one per core)"
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def add_research_options(parser: argparse.ArgumentParser) -> None:
    """CORPUS, --json, --report, --jobs and --quiet."""
    parser.add_argument("corpus", metavar="CORPUS", help="a folder of many writers' samples")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="also write a page of charts and tables"
    )
    add_run_options(parser)


@contextmanager
def open_runner(args: argparse.Namespace) -> Iterator[Runner]:
    """The runner that the options ask for."""
    report = getattr(args, "report", None)
    if report and (report.is_dir() or not report.parent.is_dir()):  # Before the work, not after.
        raise InvalidArgument(f"cannot write the report to {report}: name a file in a folder")
    progress = None if args.quiet else _show_progress
    jobs = min(args.jobs or cores(), 4 * cores())
    if jobs == 1:
        yield Runner(None, progress)
    else:
        with process_pool(jobs) as pool:
            yield Runner(pool, progress)


def print_json(results: object) -> None:
    print(json.dumps(results, indent=2, allow_nan=False))


def _show_progress(stage: str, done: int, total: int) -> None:
    if sys.stderr.isatty():
        # The cursor goes back to the start, so that an error overwrites the line.
        line = "" if done == total else f"{stage} {done}/{total}"
        print(f"\x1b[K{line}", end="\r", file=sys.stderr, flush=True)
    elif done and 4 * done // total > 4 * (done - 1) // total and stage != "reading":
        print(f"{stage} {done}/{total}", file=sys.stderr, flush=True)
