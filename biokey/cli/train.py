"""`biokey train`."""

from importlib import import_module

import click

from biokey.cli import options, protection, streams
from biokey.cli.research import Work, work_options
from biokey.cli.terminal import say
from biokey.hashing.profile_file import dumps


@options.command()
@click.argument(
    "corpora",
    nargs=-1,
    required=True,
    type=options.INPUT,
    metavar="CORPUS...",
    help="a folder of many writers",
)
@click.option("-o", "--output", type=options.OUTPUT, help="where to write (default: NAME.profile)")
@click.option("--name", default="custom", help="the profile's name (default: custom)")
@click.option("--seed", default=0, help="for every random choice (default: 0)")
@work_options
def train_command(
    corpora: tuple[str, ...], output: str | None, name: str, seed: int, work: Work
) -> None:
    """Fit a profile to your own corpora.

    A profile is never overwritten, since keys depend on it. Use one with --profile FILE, and first
    measure it with 'biokey evaluate' and 'biokey audit' on other writers.
    """
    train = import_module("biokey.analysis.train").train  # It needs an extra, and --help does not.
    output = output or f"{name}.profile"
    protection.check_output(output)
    with work.runner() as runner:
        loaded = [work.load(path, runner) for path in corpora]
        profile = train(loaded, seed=seed, name=name, runner=runner)
    streams.write_output(output, dumps(profile))
    if output != "-":
        say(f"Wrote {output}. Its SHA-256 digest:")
        streams.echo(profile.digest.hex())
