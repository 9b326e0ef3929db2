"""`biokey vectors verify`: run test vectors against this installation."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path


def configure_vectors(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    verify = actions.add_parser("verify", help="run the packaged vectors, or someone else's")
    verify.add_argument(
        "path", nargs="?", type=Path, metavar="PATH", help="a file of vectors, or a folder of them"
    )
    parser.epilog = verify.epilog = (
        "Exit status: 0 all passed, 1 a case failed or none ran, 2 a file cannot be read.\n\n"
        "examples:\n  biokey vectors verify\n  biokey vectors verify theirs.json"
    )


def run_vectors(args: argparse.Namespace) -> int:
    from biokey.analysis.report.page import printable
    from biokey.vectors.verify import verify

    ran = failed = 0
    for file, case, comment, stage, problem in verify(args.path):
        ran += 1
        if problem:
            failed += 1
            print(printable(f"FAIL {file} case {case} ({comment}), stage {stage}: {problem}"))
    if not ran:
        print("biokey: no case ran", file=sys.stderr)
        return 1
    print(f"{ran - failed} of {ran} cases passed")
    return 1 if failed else 0
