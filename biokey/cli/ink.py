"""`biokey convert` and `biokey show`: one ink file in, JSON or a picture out."""

from typing import Any

import click

from biokey.cli import options, streams
from biokey.cli.handwriting import read_sample
from biokey.errors import InvalidInk
from biokey.ink.limits import MAX_BYTES
from biokey.ink.native import dumps
from biokey.ink.svg import ANY_RATE, draw

_ink_options = options.stack(
    click.argument(
        "file", type=options.INPUT, help="an ink file in any format, or - for standard input"
    ),
    options.output(),
    click.option(
        "--rate", type=float, metavar="HZ", help="points a second, if the file has no time stamps"
    ),
    click.option(
        "--time-unit",
        type=click.Choice(["s", "ms", "us", "ns"]),
        help="the unit of the file's time stamps",
    ),
    click.option("--y-axis", type=click.Choice(["up", "down"]), help="where y points in the file"),
    options.svc_order,
)


@options.command()
@_ink_options
def convert_command(file: str, output: str | None, force: bool, **reading: Any) -> None:
    """Convert an ink file to biokey's JSON.

    \b
    examples:
      biokey convert sample.inkml -o sample.json
      biokey convert tablet.csv --time-unit s --y-axis up -o sample.json
    """
    text = dumps(read_sample(file, **reading))
    if len(text) > MAX_BYTES:
        raise InvalidInk(f"{file}: as JSON it would pass 10 MB, the limit for one sample")
    streams.write_output(output, text, force=force)


@options.command()
@_ink_options
def show_command(
    file: str, output: str | None, force: bool, rate: float | None, **reading: Any
) -> None:
    """Draw an ink file as SVG.

    \b
    example:
      biokey show sample.csv -o sample.svg
    """
    ink = read_sample(file, rate=ANY_RATE if rate is None else rate, **reading)
    streams.write_output(output, draw(ink), force=force)
