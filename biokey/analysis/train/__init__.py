"""Fitting a profile to corpora of handwriting."""

from biokey.analysis.train.run import train

__all__ = ["train"]
