import numpy as np
import pytest

from biokey.analysis.corpus import Corpus, Writing
from biokey.ink import native
from biokey.ink.synthetic import SyntheticWriter


@pytest.fixture(scope="session")
def corpus():
    """Six synthetic writers, with ten samples each of two kinds of writing."""
    writings = [
        Writing(f"w{writer}", kind, SyntheticWriter(100 * n + writer).samples(10))
        for writer in range(6)
        for n, kind in enumerate(["signature", "word"])
    ]
    return Corpus("synthetic", writings)


@pytest.fixture(scope="session")
def folder(corpus, tmp_path_factory):
    root = tmp_path_factory.mktemp("corpus")
    for writing in corpus.writings:
        place = root / writing.writer / writing.kind
        place.mkdir(parents=True)
        for n, ink in enumerate(writing.genuine):
            (place / f"{n}.json").write_text(native.dumps(ink))
    return root


@pytest.fixture
def rng():
    return np.random.default_rng(2004)
