"""Moved to registry."""

from biokey.hashing.registry import BUILT_IN, ProfileLike, load_profile

__all__ = ["BUILT_IN", "ProfileLike", "load_profile"]
