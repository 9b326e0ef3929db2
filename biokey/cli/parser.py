"""One command's argument parser. Only that command's module is imported."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from importlib import import_module
from typing import Any, NoReturn

from biokey.cli.commands import TABLE
from biokey.errors import InvalidArgument


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # A fixed width spares importing shutil, which every parser would do to ask the terminal.
        super().__init__(prog, max_help_position=30, width=100)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # With abbreviations, a new option could change what an old script means.
        super().__init__(**{"formatter_class": _Formatter, "allow_abbrev": False, **options})

    def error(self, message: str) -> NoReturn:
        raise InvalidArgument(f"{message} (see '{self.prog} --help')")

    @property
    def actions(self) -> dict[str, Parser]:
        """The parsers of a command's actions, such as `slot add`."""
        groups = (a.choices for a in self._actions if isinstance(a, argparse._SubParsersAction))
        return dict(next(groups, {}))

    def parse_command(self, argv: list[str]) -> argparse.Namespace:
        """Parse, letting options stand between files."""
        args, extra = self.parse_known_args(argv)
        loose = [word for word in extra if not word.startswith("-")]
        if extra and extra == loose and isinstance(getattr(args, "files", None), list):
            args.files += loose
        elif extra:
            from difflib import get_close_matches

            parser = self.actions.get(argv[0], self)
            guess = get_close_matches(extra[0].split("=")[0], parser._option_string_actions, 1, 0.7)
            hint = f": did you mean {guess[0]}?" if guess else ""
            parser.error(f"unrecognized argument {extra[0]!r}{hint}")
        return args


def load(name: str) -> tuple[Parser, Callable[[argparse.Namespace], int | None]]:
    """A command's parser, and the function that runs it."""
    module_name, summary = TABLE[name]
    module = import_module(f"biokey.cli.{module_name}")
    suffix = name.replace("-", "_")
    parser = Parser(prog=f"biokey {name}", description=_sentence(summary))
    getattr(module, f"configure_{suffix}")(parser)
    return parser, getattr(module, f"run_{suffix}")


def add_actions(parser: argparse.ArgumentParser, **summaries: str) -> list[argparse.ArgumentParser]:
    """A parser for each of a command's actions. `args.action` names the one chosen."""
    actions = parser.add_subparsers(dest="action", required=True, title="actions")
    return [
        actions.add_parser(name.replace("_", "-"), help=summary, description=_sentence(summary))
        for name, summary in summaries.items()
    ]


def _sentence(summary: str) -> str:
    return f"{summary[0].upper()}{summary[1:]}."
