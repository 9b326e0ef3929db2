"""What the research commands share: their options, the progress line and the output."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import click

from biokey.analysis.corpus import Corpus, load_corpus
from biokey.analysis.parallel import Runner, cores, process_pool
from biokey.analysis.report.charts import load_matplotlib
from biokey.cli import options, streams, terminal


@dataclass
class Work:
    """How corpora are read, and how the work is run."""

    jobs: int | None
    quiet: bool
    svc_order: options.SvcOrder

    def load(self, corpus: str, runner: Runner) -> Corpus:
        return load_corpus(corpus, runner, svc_order=self.svc_order)

    @contextmanager
    def runner(self) -> Iterator[Runner]:
        progress = None if self.quiet else _show_progress
        jobs = min(self.jobs or cores(), 4 * cores())
        if jobs == 1:
            yield Runner(None, progress)
        else:
            with process_pool(jobs) as pool:
                yield Runner(pool, progress)


@dataclass
class Publication:
    """Where the results go."""

    json: bool
    report: str | None
    force: bool

    def __post_init__(self) -> None:
        if self.report:  # A missing extra stops the command before the work, not after it.
            load_matplotlib()

    def publish(self, results: object, text: Callable[[], str], page: Callable[[], str]) -> None:
        if self.report != "-":
            if self.json:
                streams.echo_json(results)
            else:
                streams.echo(text())
        if self.report:
            streams.write_output(self.report, page(), force=self.force)


work_options = options.bundle(
    "work",
    Work,
    click.option(
        "--jobs", type=options.POSITIVE, metavar="N", help="processes (default: one per core)"
    ),
    click.option("--quiet", is_flag=True, help="show no progress"),
    options.svc_order,
)

# These give a command the arguments `corpus`, `kinds`, `publication` and `work`.
research_options = options.stack(
    click.argument("corpus", type=options.INPUT, help="a folder of many writers' samples"),
    click.option(
        "--kinds",
        metavar="A,B",
        callback=options.comma_list,
        help="use only these kinds of writing",
    ),
    options.bundle(
        "publication",
        Publication,
        click.option("--json", is_flag=True, help="print the results as JSON"),
        click.option(
            "--report",
            type=options.OUTPUT,
            metavar="FILE.html",
            help="also write a page of charts and tables",
        ),
        options.force,
    ),
    work_options,
)


def profile_option(default: str) -> options.Decorator:
    return click.option(
        "--profile",
        type=options.INPUT,
        metavar="NAME|FILE",
        help=f"a built-in profile's name, or a profile file (default: {default})",
    )


def _show_progress(stage: str, done: int, total: int) -> None:
    if sys.stderr.isatty():
        # The cursor goes back to the start, so that an error overwrites the line.
        line = "" if done == total else terminal.printable_lines(f"{stage} {done}/{total}")
        terminal.control(f"\x1b[K{line}\r")
    elif done and 4 * done // total > 4 * (done - 1) // total and stage != "reading":
        terminal.say(f"{stage} {done}/{total}")
