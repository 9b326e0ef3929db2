import pytest

from biokey.analysis.corpus import Corpus, Writing
from biokey.ink import native
from biokey.ink.synthetic import SyntheticWriter


def synthetic_corpus(writers, kinds=("signature",), samples=9, name="made"):
    writings = []
    for w in range(writers):
        for k, kind in enumerate(kinds):
            hand = SyntheticWriter(100 * k + w)
            forgeries = [hand.forgery(n) for n in range(2)]
            device = "finger" if w % 2 else "pen"
            writings.append(Writing(f"{device}{w}", kind, hand.samples(samples), forgeries, 5))
    return Corpus(name, writings)


@pytest.fixture(scope="session")
def corpus():
    return synthetic_corpus(4)


@pytest.fixture(scope="session")
def folder(corpus, tmp_path_factory):
    root = tmp_path_factory.mktemp("corpus") / "<b>made"
    for writing in corpus.writings:
        for place, inks in (("", writing.genuine), ("forgeries", writing.forgeries)):
            (root / writing.writer / place).mkdir(parents=True)
            for n, ink in enumerate(inks, 1):
                (root / writing.writer / place / f"{n}.json").write_text(native.dumps(ink))
    return root
