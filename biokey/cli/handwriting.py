"""How `[NAME=]FILE` arguments become named ink."""

import glob
import os
import unicodedata
from collections.abc import Callable, Sequence
from typing import TypeVar

from biokey.cli import streams
from biokey.cli.access import SvcOrder
from biokey.errors import InvalidArgument, OddSample
from biokey.extractor.body import DEFAULT_WRITING
from biokey.ink.model import Ink
from biokey.ink.read import read_ink

T = TypeVar("T")


def read_one_each(
    files: Sequence[str], writings: Sequence[str], require: int, svc_order: SvcOrder = None
) -> dict[str, Ink]:
    """One sample each of `require` or more of these writings."""
    paths = _one_each(files, writings, require)
    return {name: _read(path, svc_order) for name, path in paths.items()}


def enroll_from_files(
    files: Sequence[str],
    writings: Sequence[str],
    build: Callable[[dict[str, list[Ink]]], T],
    svc_order: SvcOrder = None,
) -> T:
    """Return `build({name: samples})`. A sample that it finds odd is named by its file."""
    paths = _several_each(files, [_normal(name) for name in writings])
    try:
        return build(
            {name: [_read(path, svc_order) for path in group] for name, group in paths.items()}
        )
    except OddSample as odd:
        path = paths[odd.writing or next(iter(paths))][odd.index]
        raise OddSample(f"{path!r}: {odd}", odd.index, odd.writing) from None


def _read(path: str, svc_order: SvcOrder) -> Ink:
    if path not in streams.STANDARD_INPUT:
        return read_ink(path, svc_order=svc_order)  # Given a path, it names the file in errors.
    with streams.open_input(path) as source:
        return read_ink(source, svc_order=svc_order)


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
        for found in matches or [path]:
            streams.protect(found)
            given.setdefault(_normal(name), []).append(found)
    return given


def _refuse_unknown(given: dict[str, list[str]], writings: Sequence[str]) -> None:
    if unknown := [name for name in given if name and name not in writings]:
        raise InvalidArgument(f"no writing is named {_list(unknown)}: choose {_list(writings)}")


def _normal(name: str) -> str:
    return unicodedata.normalize("NFC", name)  # As enrollment stores it.


def _list(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))
