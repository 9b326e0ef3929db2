"""biokey train"""

import argparse
from pathlib import Path

from biokey.analysis.corpus import load_corpus
from biokey.analysis.train import train
from biokey.cli.common import say
from biokey.cli.research import add_run_options, open_runner
from biokey.errors import InvalidArgument
from biokey.files import refuse_existing, write_private
from biokey.hashing.profile_file import dumps


def configure_train(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("corpora", nargs="+", metavar="CORPUS", help="a folder of many writers")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="where to write (default: NAME.profile)"
    )
    parser.add_argument("--name", default="custom", help="the profile's name (default: custom)")
    parser.add_argument("--seed", type=int, default=0, help="for every random choice (default: 0)")
    add_run_options(parser)
    parser.epilog = (
        "A profile is never overwritten, since keys depend on it. Use one with --profile FILE,\n"
        "and first measure it with 'biokey evaluate' and 'biokey audit' on other writers."
    )


def run_train(args: argparse.Namespace) -> None:
    output = args.output or Path(f"{args.name}.profile")
    if not output.parent.is_dir():
        raise InvalidArgument(f"cannot write the profile to {output}: there is no such folder")
    refuse_existing(output)
    with open_runner(args) as runner:
        corpora = [load_corpus(path, runner) for path in args.corpora]
        profile = train(corpora, seed=args.seed, name=args.name, runner=runner)
    write_private(output, dumps(profile))
    say(f"Wrote {output}. Its SHA-256 digest:")
    print(profile.digest.hex())
