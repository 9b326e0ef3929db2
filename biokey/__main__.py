"""The `biokey` command, which is also `python -m biokey`."""

import os
import sys
from contextlib import suppress
from importlib import import_module


def main() -> int:
    arguments = sys.argv[1:]
    # git runs its signing program twice for each commit that it verifies, and ssh-keygen does that
    # work. Loading the command line first would make `git log --show-signature` much slower.
    if arguments[:1] == ["-Y"] and arguments[1:2] != ["sign"] and os.name == "posix":
        with suppress(OSError):  # The command line then says what is wrong.
            os.execvp("ssh-keygen", ["ssh-keygen", *arguments])
    return int(import_module("biokey.cli.main").main())


if __name__ == "__main__":
    sys.exit(main())
