"""The built-in profiles, and loading others from files."""

from __future__ import annotations

import os
from functools import cache
from typing import TypeAlias

from biokey.errors import InvalidProfile
from biokey.hashing.profile import Profile
from biokey.hashing.profile_file import MAX_SIZE, loads

ProfileLike: TypeAlias = Profile | str | os.PathLike[str] | None

DEFAULT = "biokey1"
BUILT_IN = (DEFAULT, "vielhauer2004", "vielhauer2004-table7", "scheidat2008")


def load_profile(profile: ProfileLike = None) -> Profile:
    """A profile by built-in name or from a file. `None` and "default" give the default one."""
    if isinstance(profile, Profile):
        return profile
    if profile is None or profile == "default":
        return _built_in(DEFAULT)
    if profile in BUILT_IN:
        return _built_in(profile)
    if not os.path.isfile(profile):
        raise InvalidProfile(
            f"the profile {os.fspath(profile)!r} is not a file, nor one of {', '.join(BUILT_IN)}"
        )
    return _read(profile)


@cache
def _built_in(name: str) -> Profile:
    if name == DEFAULT:
        return _read(os.path.join(os.path.dirname(__file__), "data", f"{name}.profile"))
    from biokey.hashing.papers import profiles

    return profiles.BUILT_IN[name]()


def _read(path: str | os.PathLike[str]) -> Profile:
    with open(path, "rb") as file:
        return loads(file.read(MAX_SIZE + 1))
