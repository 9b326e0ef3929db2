"""Eight threads agree with one, also while another user of reedsolo changes its field."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import reedsolo

from biokey import Stretch
from biokey.extractor.helper import open_helper
from biokey.hashing.papers.profiles import vielhauer2004
from biokey.hashing.soft_code import parity_checks
from tests.extractor.common import SECRET, enroll, ink, opens, samples

PROFILES = [None, vielhauer2004(4, tolerances=150)]


def job(number):
    writer, profile = 1 + number // 2, PROFILES[number % 2]
    parity_checks.cache_clear()
    made = enroll(samples(writer), profile=profile, min_bits=0, stretch=Stretch(256, 1, 4))
    tries = [opens(made, sample, profile=profile) for sample in (ink(writer), ink(99))]
    return open_helper(made.helper, SECRET).writings, made.strength, tries


@pytest.fixture
def _eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)
    reedsolo.init_tables()


@pytest.mark.usefixtures("_eager_switching")
@pytest.mark.parametrize("neighbor", [False, True])
def test_eight_threads_agree_with_one(neighbor):
    alone, done = [job(number) for number in range(16)], threading.Event()
    assert {tuple(tries) for _, _, tries in alone} >= {(True, False)}

    def other_field():
        words = set()
        while neighbor and not done.is_set():
            reedsolo.init_tables(prim=0x187)
            words.add(bytes(reedsolo.rs_encode_msg(b"theirs", 4)))
        return words

    with ThreadPoolExecutor(1) as beside, ThreadPoolExecutor(8) as pool:
        theirs = beside.submit(other_field)
        try:
            together = list(pool.map(job, range(16)))
        finally:
            done.set()
    assert together == alone
    assert len(theirs.result()) == neighbor  # Nor did biokey disturb the neighbor.
