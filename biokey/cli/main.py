"""The entry point: pick a command, run it, and turn errors into one line and an exit status."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys

from biokey import __version__
from biokey.cli.commands import COMMANDS, TABLE
from biokey.errors import BiokeyError, InvalidArgument, NoMatch

# What a shell reports for a process that SIGINT or SIGPIPE ended.
INTERRUPTED, BROKEN_PIPE = 130, 141


def main(argv: list[str] | None = None) -> int:
    if argv is None:
        argv = sys.argv[1:]
        _mend_streams()
        _unwind_on_signals()
        tune_process(threads=bool(argv) and argv[0] in COMMANDS["Research and audit"])
    try:
        status = _dispatch(argv)
        sys.stdout.flush()
    except BrokenPipeError:
        _drop_output()
        return BROKEN_PIPE
    except KeyboardInterrupt:
        _report("interrupted")
        return INTERRUPTED
    except BiokeyError as error:
        _report(str(error))
        return 1 if isinstance(error, NoMatch) else 2
    except OSError as error:
        _report(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
        return 2
    return status


def tune_process(*, threads: bool = False) -> None:
    """Settings for a short process that is biokey's own. A library must not make them."""
    gc.set_threshold(100_000)  # Imports and parsed ink make many objects, and no garbage.
    atexit.register(gc.freeze)  # Nor is there need to search them all on the way out.
    if not threads:  # OpenBLAS's threads spin while idle, on the cores that Argon2id needs.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _mend_streams() -> None:
    """A closed stream, or a name that the terminal cannot spell, is no cause for a traceback."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _unwind_on_signals() -> None:
    """End by an exception, so that a half-written file is removed on the way out."""
    import signal

    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda caught, _: sys.exit(128 + caught))


def _dispatch(argv: list[str]) -> int:
    if argv[:1] == ["help"] and argv[1:]:
        argv = [*argv[1:], "--help"]
    if not argv:
        print(overview(), file=sys.stderr)
        return 2
    name = argv[0]
    if name in ("-h", "--help", "help"):
        print(overview())
        return 0
    if name in ("-V", "--version", "version"):
        print(f"biokey {__version__}")
        return 0
    if name not in TABLE:
        raise InvalidArgument(_unknown(name))

    from biokey.cli.parser import load

    parser, run = load(name)
    try:
        args = parser.parse_command(argv[1:])
    except SystemExit:  # --help was printed: errors are raised as InvalidArgument.
        return 0
    return run(args) or 0


def overview() -> str:
    lines = ["usage: biokey COMMAND [OPTION...]", "", "Keys from your handwriting."]
    for title, group in COMMANDS.items():
        lines += ["", f"{title}:", *(f"  {name:<12}{text}" for name, (_, text) in group.items())]
    lines += [
        "",
        "'biokey COMMAND --help' explains a command, and 'biokey --version' prints the version.",
        "Exit status: 0 done, 1 no match or bad signature, 2 bad input or usage.",
    ]
    return "\n".join(lines)


def _unknown(name: str) -> str:
    from difflib import get_close_matches

    if name.startswith("-"):
        return f"options such as {name!r} go after the command: see 'biokey --help'"
    guesses = " or ".join(map(repr, get_close_matches(name.lower(), TABLE, 2)))
    hint = f"did you mean {guesses}?" if guesses else "see 'biokey --help'"
    return f"there is no command {name!r}: {hint}"


def _report(message: str) -> None:
    """One line, in which a file's name cannot steer the terminal."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in message)
    print(f"biokey: {text}", file=sys.stderr)


def _drop_output() -> None:
    """Python flushes standard output again at exit, and would complain a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
