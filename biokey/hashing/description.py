"""Moved to biokey1."""

from biokey.hashing.biokey1.description import describe

__all__ = ["describe"]
