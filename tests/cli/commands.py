"""Every command, for the tests that walk them all."""

import click

from biokey.cli.main import TABLE, biokey as root


def every_command():
    """Each command and action, with the words that run it."""
    for name in TABLE:
        command = root.get_command(click.Context(root), name)
        actions = getattr(command, "commands", {"": command})
        yield from ((f"{name} {word}".strip(), action) for word, action in actions.items())
