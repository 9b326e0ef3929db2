from dataclasses import replace

import numpy as np
import pytest

import biokey
from biokey.analysis.train import examples, network, train
from biokey.cli.main import main
from biokey.errors import InvalidCorpus
from biokey.ink import native
from biokey.ink.synthetic import SyntheticWriter
from tests.audit.conftest import synthetic_corpus

CHEAP = {"device_secret": bytes(32), "stretch": biokey.Stretch.TESTING}


def test_a_trained_profile_is_reproducible_and_serves_unseen_writers(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(examples, "SPLICES", 300)
    monkeypatch.setattr(network, "STEPS", 10)
    corpus = synthetic_corpus(4, samples=5)
    corpus = replace(corpus, writings=sorted(corpus.writings, key=lambda w: w.writer))
    for writing in corpus.writings:
        for place, inks in ("", writing.genuine), ("forgeries", writing.forgeries):
            folder = tmp_path / "made" / writing.writer / place
            folder.mkdir(parents=True)
            for n, ink in enumerate(inks):
                (folder / f"{n}.json").write_text(native.dumps(ink))
    path = tmp_path / "mine.profile"
    command = ["train", str(tmp_path / "made"), "-o", str(path), "--seed", "3", "--jobs", "1"]
    assert main(command) == 0
    assert capsys.readouterr().out.strip() == train([corpus], seed=3).digest.hex()
    assert path.stat().st_size < 1_000_000
    assert main(command) == 2  # It is never overwritten.

    owner, other = SyntheticWriter(77), SyntheticWriter(78)
    enrollment = biokey.enroll(owner.samples(6), profile=path, **CHEAP)
    opening = {"device_secret": bytes(32), "profile": path}
    keys = biokey.reproduce(enrollment.helper, owner.sample(7), **opening)
    assert keys.symmetric("a") == enrollment.keys.symmetric("a")
    with pytest.raises(biokey.NoMatch):
        biokey.reproduce(enrollment.helper, other.sample(0), **opening)


@pytest.mark.parametrize(
    ("writers", "samples", "cause"), [(3, 4, "at least 4 writers"), (4, 3, "3 genuine samples")]
)
def test_too_small_a_corpus_is_refused(writers, samples, cause):
    with pytest.raises(InvalidCorpus, match=cause):
        train([synthetic_corpus(writers, samples=samples)])


def test_the_gradients_are_those_of_the_loss():
    rng = np.random.default_rng(0)
    rows = network.ENROLLED + network.OWN + network.FORGED
    inputs = rng.normal(size=(5, 1, 12)) + 0.7 * rng.normal(size=(5, rows, 12))
    shares = np.full((5, 6), 1 / 6)
    shares[0] = [0.25] * 4 + [0] * 2
    batch = network.Batch(inputs, shares, 1 - np.eye(5))
    weights = [0.3 * rng.normal(size=shape) for shape in [(12, 7), (7,), (7, 8), (8,)]]
    loss, slopes = network.gradients(weights, batch, 0.2)
    for i, slope in enumerate(slopes):
        nudge = 1e-6 * rng.normal(size=slope.shape)
        moved = [*weights[:i], weights[i] + nudge, *weights[i + 1 :]]
        change = network.gradients(moved, batch, 0.2)[0] - loss
        assert change == pytest.approx((slope * nudge).sum(), rel=1e-3)
