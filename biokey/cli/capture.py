"""`biokey capture`: write on the pad, and save the samples as ink files."""

import argparse
import os
from pathlib import Path

from biokey.cli.common import say
from biokey.errors import InvalidArgument
from biokey.files import refuse_existing, write_private


def configure_capture(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a new file for each sample")
    parser.add_argument(
        "-n",
        "--samples",
        type=int,
        metavar="N",
        help="take N samples, and number the file: s.json gives s1.json, s2.json, ...",
    )
    parser.add_argument("--force", action="store_true", help="replace files that exist")
    parser.epilog = "examples:\n  biokey capture sample.json\n  biokey capture -n 6 s.json"


def run_capture(args: argparse.Namespace) -> None:
    from biokey.capture.flows import capture_ink, check_count
    from biokey.ink.native import dumps

    paths = [Path(name) for name in args.files]
    if args.samples is not None:
        check_count(args.samples)
        if len(paths) > 1 or not paths[0].name:
            raise InvalidArgument("with --samples, give one FILE to number")
        paths = [paths[0].with_stem(f"{paths[0].stem}{n + 1}") for n in range(args.samples)]
    _check_writable(paths, replace=args.force)

    names = str(paths[0]) if len(paths) == 1 else f"{paths[0]} to {paths[-1]}"
    samples = capture_ink(len(paths), reason=f"Save your handwriting as {names}")
    for path, ink in zip(paths, samples, strict=True):
        write_private(path, dumps(ink).encode(), replace=args.force)
    say(f"Saved {names}. An ink file stands in for your hand: keep it as you would a password.")


def _check_writable(paths: list[Path], *, replace: bool) -> None:
    """Refuse now, not after the user has written everything."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InvalidArgument("give each sample a file of its own")
    for path in paths:
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise InvalidArgument(f"cannot write {str(path)!r}: name a file in a writable folder")
        if not replace:
            refuse_existing(path)
