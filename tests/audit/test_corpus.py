import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from biokey.analysis.corpus import load_corpus
from biokey.analysis.parallel import Runner
from biokey.errors import InvalidCorpus
from biokey.ink.synthetic import SyntheticWriter


def test_a_folder_per_writer_keeps_order_and_forgeries(corpus, folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "copy")
    (root / "README.md").write_text("notes")
    (root / ".DS_Store").write_bytes(b"\0")
    (root / "pen0" / "9.json").rename(root / "pen0" / "10.json")
    loaded = {writing.writer: writing for writing in load_corpus(root).writings}
    for writing in corpus.writings:
        assert loaded[writing.writer].genuine == writing.genuine
        assert loaded[writing.writer].forgeries == writing.forgeries


@pytest.mark.parametrize("name", ["pen0/broken.csv", "stray.csv", "a/b/c/deep.csv"])
def test_a_bad_file_is_named(folder, tmp_path, name):
    root = shutil.copytree(folder, tmp_path / "copy")
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text("not ink")
    with pytest.raises(InvalidCorpus, match=name):
        load_corpus(root)


def test_an_empty_or_missing_folder_is_refused(tmp_path):
    with pytest.raises(InvalidCorpus, match="no ink files"):
        load_corpus(tmp_path)
    with pytest.raises(InvalidCorpus, match="not a folder"):
        load_corpus(tmp_path / "missing")


@pytest.mark.parametrize(
    ("name", "writers", "kinds", "genuine", "forged", "later"),
    [
        ("svc2004-sample", 5, 1, 100, 100, 10),
        ("svc2004-task2", 20, 1, 400, 400, 10),
        ("mmg-plus", 12, 16, 1907, 0, 5),
        ("sigcomp2009-nfi", 41, 1, 483, 268, None),
        ("nicicon", 16, 8, 1792, 0, None),
    ],
)
def test_public_layouts(shared, name, writers, kinds, genuine, forged, later):
    corpus = load_corpus(shared / "corpora" / name)
    assert (len(corpus.writers), len(corpus.kinds)) == (writers, kinds)
    assert sum(len(writing.genuine) for writing in corpus.writings) == genuine
    assert sum(len(writing.forgeries) for writing in corpus.writings) == forged
    assert corpus.writings[0].later == later


def test_a_runner_keeps_order_on_any_executor_and_reports_progress():
    seen = []
    with ThreadPoolExecutor(3) as pool:
        runner = Runner(pool, lambda *step: seen.append(step))
        assert list(runner.map("stage", abs, range(0, -50, -1))) == list(range(50))
    assert seen == [("stage", done, 50) for done in range(51)]


@pytest.mark.parametrize("seed", range(10))
def test_synthetic_ink_is_seeded_and_lasts_two_to_four_seconds(seed):
    ink = SyntheticWriter(seed).sample(3)
    assert ink == SyntheticWriter(seed).samples(4)[3]
    assert ink != SyntheticWriter(seed).sample(4)
    assert 2000 <= np.ptp(ink.channel("t")) <= 4000
