"""`biokey convert` and `biokey show`: one ink file in, JSON or a picture out."""

from __future__ import annotations

import argparse
import os
import sys
from typing import TYPE_CHECKING

from biokey.errors import InvalidArgument, InvalidInk
from biokey.files import write_private

if TYPE_CHECKING:
    from biokey.ink.model import Ink


def configure_convert(parser: argparse.ArgumentParser) -> None:
    _add_options(parser)
    parser.epilog = (
        "examples:\n"
        "  biokey convert sample.inkml -o sample.json\n"
        "  biokey convert tablet.csv --time-unit s --y-axis up -o sample.json"
    )


def run_convert(args: argparse.Namespace) -> None:
    from biokey.ink.limits import MAX_BYTES
    from biokey.ink.native import dumps

    text = dumps(_read(args, args.rate))
    if len(text) > MAX_BYTES:
        raise InvalidInk(f"{args.file}: as JSON it would pass 10 MB, the limit for one sample")
    _write(args, text)


def configure_show(parser: argparse.ArgumentParser) -> None:
    _add_options(parser)
    parser.epilog = "example:\n  biokey show sample.csv -o sample.svg"


def run_show(args: argparse.Namespace) -> None:
    from biokey.ink.svg import ANY_RATE, draw

    _write(args, draw(_read(args, ANY_RATE if args.rate is None else args.rate)))


def _add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="an ink file in any format, or - for standard input")
    add("-o", "--output", metavar="FILE", help="a new private file (default: standard output)")
    add("--force", action="store_true", help="replace the output file if it exists")
    add("--rate", type=float, metavar="HZ", help="points a second, if the file has no time stamps")
    add("--time-unit", choices=("s", "ms", "us", "ns"), help="the unit of the file's time stamps")
    add("--y-axis", choices=("up", "down"), help="where y points in the file")


def _read(args: argparse.Namespace, rate: float | None) -> Ink:
    from biokey.ink.read import read_ink

    source = sys.stdin.buffer if args.file == "-" else args.file
    return read_ink(source, rate=rate, time_unit=args.time_unit, y_axis=args.y_axis)


def _write(args: argparse.Namespace, text: str) -> None:
    if args.output in (None, "-"):
        sys.stdout.write(text)
    elif os.path.realpath(args.output) == os.path.realpath(args.file):
        raise InvalidArgument("the output would replace the ink file itself: name another file")
    else:
        write_private(args.output, text.encode(), replace=args.force)
