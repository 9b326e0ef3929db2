"""Where every command gets its ink: from `[NAME=]FILE` arguments, or else from the pad.

Readers and the pad are imported on use, so that importing this module costs nothing.
"""

from __future__ import annotations

import glob
import os
import unicodedata
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from biokey.errors import InvalidArgument, OddSample

if TYPE_CHECKING:
    from biokey.capture.flows import Enrolled
    from biokey.ink.model import Ink

T = TypeVar("T")
E = TypeVar("E", bound="Enrolled")

DEFAULT_WRITING = "signature"


def obtain(
    files: Sequence[str] | None,
    *,
    writings: Sequence[str],
    require: int | None,
    reason: str,
    attempt: Callable[[dict[str, Ink]], T],
    announce: Callable[[str], None] | None = None,
) -> T:
    """Return `attempt({name: ink})` for `require` of `writings` (None: all of them).

    `reason` tells the user what the handwriting is for. `announce` shows the pad's address,
    where standard error is not the place for it.
    """
    require = require or len(writings)
    if not files:
        from biokey.capture.flows import unlock_on_pad
        from biokey.capture.pad import Pad

        with Pad(reason, announce=announce) as pad:
            return unlock_on_pad(pad, attempt, writings=writings, require=require)

    from biokey.ink.read import read_ink

    paths = _one_each(files, writings, require)
    return attempt({name: read_ink(path) for name, path in paths.items()})


def obtain_enrollment(
    files: Sequence[str] | None,
    *,
    writings: Sequence[str] | None,
    reason: str,
    build: Callable[[dict[str, list[Ink]]], E],
    check: Callable[[E, dict[str, Ink]], object],
    require: int | None = None,
    samples: int = 6,
) -> E:
    """Return `build({name: [ink]})`. On the pad, `check(result, {name: ink})` must pass first."""
    if not files:
        from biokey.capture.flows import enroll_on_pad
        from biokey.capture.pad import Pad

        names = writings or [DEFAULT_WRITING]
        with Pad(reason) as pad:
            return enroll_on_pad(
                pad, build, check, writings=names, require=require, samples=samples
            )

    from biokey.ink.read import read_ink

    paths = _several_each(files, [_normal(name) for name in writings or []])
    try:
        return build({name: [read_ink(path) for path in group] for name, group in paths.items()})
    except OddSample as odd:
        path = paths[odd.writing or next(iter(paths))][odd.index]
        raise OddSample(f"{path!r}: {odd}", odd.index, odd.writing) from None


def _one_each(files: Sequence[str], writings: Sequence[str], require: int) -> dict[str, str]:
    given = _parse(files)
    _refuse_unknown(given, writings)
    unnamed = given.pop("", [])
    left = [name for name in writings if name not in given]
    if len(unnamed) == len(left):
        given |= {name: [path] for name, path in zip(left, unnamed, strict=True)}
    elif unnamed and len(writings) == 1:
        raise InvalidArgument("give one ink file: there is one writing to match")
    elif unnamed:
        given.clear()  # Which writing each file holds would be a guess.
    if len(given) < require or any(len(paths) > 1 for paths in given.values()):
        raise InvalidArgument(
            f"give one --ink NAME=FILE each for {require} of these writings: {_list(writings)}"
        )
    return {name: paths[0] for name, paths in given.items()}


def _several_each(files: Sequence[str], writings: Sequence[str]) -> dict[str, list[str]]:
    given = _parse(files)
    default = writings[0] if writings else DEFAULT_WRITING
    paths: dict[str, list[str]] = {}
    for name, group in given.items():
        paths.setdefault(name or default, []).extend(group)
    if writings:
        _refuse_unknown(paths, writings)
    if missing := [name for name in writings if name not in paths]:
        raise InvalidArgument(f"no samples of {_list(missing)}: give them as NAME=FILE")
    return paths


def _parse(files: Sequence[str]) -> dict[str, list[str]]:
    """Paths by writing, with "" for those that name none."""
    given: dict[str, list[str]] = {}
    for argument in files:
        name, equals, path = argument.partition("=")
        if not equals or os.path.exists(argument):
            name, path = "", argument
        # After NAME=, a shell expands neither ~ nor *.
        path = os.path.expanduser(path)
        matches = [] if os.path.exists(path) else sorted(glob.glob(path))
        given.setdefault(_normal(name), []).extend(matches or [path])
    return given


def _refuse_unknown(given: dict[str, list[str]], writings: Sequence[str]) -> None:
    if unknown := [name for name in given if name and name not in writings]:
        raise InvalidArgument(f"no writing is named {_list(unknown)}: choose {_list(writings)}")


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # As enrollment stores it.


def _list(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
