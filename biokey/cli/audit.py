"""`biokey audit`."""

import argparse

from biokey.cli.evaluate import add_protocol_options, publish, read_protocol_options
from biokey.cli.research import open_runner, positive


def configure_audit(parser: argparse.ArgumentParser) -> None:
    add_protocol_options(parser)
    parser.add_argument(
        "--search-bits",
        type=positive,
        default=20,
        metavar="B",
        help="run the real search up to 2^B guesses (default and most: 20)",
    )


def run_audit(args: argparse.Namespace) -> None:
    from biokey.analysis.audit.run import audit
    from biokey.analysis.audit.tables import as_page, as_text

    with open_runner(args) as runner:
        setting = read_protocol_options(args, runner)
        results = audit(*setting, search_bits=args.search_bits, runner=runner)
    publish(args, results, as_text, as_page)
