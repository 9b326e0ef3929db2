"""`python -m biokey` is the `biokey` command."""

import sys

from biokey.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
