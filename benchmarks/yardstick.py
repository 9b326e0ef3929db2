"""fuzzy-extractor 0.3, made to run on today's Python and numpy."""

import hashlib
import sys
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.measure import Missing

NOTE = (
    "fuzzy-extractor 0.3 no longer imports as shipped. In this benchmark alone, it gets "
    "hashlib's PBKDF2 for `fastpbkdf2`, and `np.frombuffer` for `np.fromstring`."
)


def fuzzy_extractor(length: int, errors: int) -> Any:
    sys.modules["fastpbkdf2"] = hashlib
    try:
        module: Any = import_module("fuzzy_extractor")
    except ModuleNotFoundError:
        raise Missing("needs fuzzy-extractor") from None
    finally:
        del sys.modules["fastpbkdf2"]
    # Only the package's own name for numpy changes, so biokey is measured on the real one.
    module.np = SimpleNamespace(**vars(np) | {"fromstring": np.frombuffer})
    return module.FuzzyExtractor(length, errors)
