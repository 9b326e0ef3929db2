"""The entry point: pick a command, run it, and turn errors into one line and an exit status."""

import argparse
import sys
from importlib import import_module

from biokey.cli.commands import COMMANDS
from biokey.errors import BiokeyError, NoMatch


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    table = {name: entry for group in COMMANDS.values() for name, entry in group.items()}
    module_name, summary = table[argv[0]]
    module = import_module(f"biokey.cli.{module_name}")
    suffix = argv[0].replace("-", "_")
    parser = argparse.ArgumentParser(prog=f"biokey {argv[0]}", description=summary)
    getattr(module, f"configure_{suffix}")(parser)
    try:
        return getattr(module, f"run_{suffix}")(parser.parse_args(argv[1:])) or 0
    except (BiokeyError, OSError) as error:
        print(f"biokey: {error}", file=sys.stderr)
        return 1 if isinstance(error, NoMatch) else 2
