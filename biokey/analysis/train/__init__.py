"""Fitting a profile of biokey2's kind to corpora of handwriting. It needs the extra `train`."""

from importlib.util import find_spec

from biokey.errors import MissingExtra

if find_spec("autograd") is None:
    raise MissingExtra("training a profile", "train")

from biokey.analysis.train.run import train

__all__ = ["train"]
