"""Figures as text, in Markdown tables."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from biokey.analysis.parallel import cores


def seconds(value: float) -> str:
    if value >= 1:
        return f"{value:.2f} s"
    return f"{value * 1000:.{0 if value >= 0.01 else 1}f} ms"


def megabytes(count: int) -> str:
    return f"{count / 10**6:.0f} MB"


def machine() -> str:
    processor = platform.machine()
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            processor = found[1]
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "cryptography"))
    return (
        f"{cores()} cores of {processor}, {platform.system()}, Python {platform.python_version()}, "
        f"{versions}. Load average at the start: {os.getloadavg()[0]:.2f}."
    )


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Each row is printed as it arrives, which also shows the progress."""
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
