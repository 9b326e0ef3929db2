"""Enrolling a writing again leaks no more than it must."""

from dataclasses import replace

import numpy as np
import pytest

from biokey import InvalidArgument, load_profile
from biokey.extractor import renewal
from biokey.extractor.helper import open_helper
from biokey.extractor.opened import matrix_of
from biokey.extractor.renewal import Earlier
from biokey.hashing.profile import Profile
from tests.extractor.common import SECRET, enroll, ink, opens, samples, with_pen


def writing(made):
    return open_helper(made.helper, SECRET).writings[0]


def test_the_same_hand_keeps_its_grid_and_gets_new_keys():
    old = enroll()
    new = enroll(samples(1, 12)[6:], previous=[old.helper])
    assert writing(new) == writing(old)
    assert new.keys.symmetric("test") != old.keys.symmetric("test")
    assert new.strength.handwriting_bits <= old.strength.handwriting_bits
    assert opens(new, ink(1, 12))


def test_a_hand_that_drifted_keeps_its_width_and_loses_bits():
    profile, old = load_profile(), enroll().match.helper
    matrix = matrix_of(old.writings[0])
    rows = np.array([profile.features.extract(sample) for sample in samples(1)])
    # Half the components stay, which tells that it is the same writing.
    drift = (0.3 * matrix.lengths * (np.arange(len(matrix.lengths)) % 2)).astype(np.int64)
    fit = renewal.fit(profile, samples(1), rows + drift, [Earlier(old, profile)], strict=False)
    assert (fit.matrix.lengths == matrix.lengths).all()
    assert (fit.matrix.offsets != matrix.offsets).any()
    assert fit.bits == max(
        0, profile.claim(fit.matrix, fit.vector, samples(1)) - renewal.SHIFT_LOSS
    )


def test_strict_is_kept_but_cannot_be_added():
    old = enroll(strict=True)
    assert writing(enroll(previous=[old.helper], strict=True)) == writing(old)
    assert enroll(previous=[old.helper]).strength.settings.strict
    with pytest.raises(InvalidArgument, match="without strict"):
        enroll(previous=[enroll().helper], strict=True)


@pytest.fixture
def _high_claims(monkeypatch):
    """Every real profile claims 100 bits, so that a loss shows whatever synthetic ink is worth."""
    monkeypatch.setattr(Profile, "claim", lambda self, *_: 100.0 if self.population else 0.0)


def claim(given=None, **options):
    return enroll(given, **options).strength.handwriting_bits


@pytest.mark.usefixtures("_high_claims")
def test_other_writings_change_nothing():
    previous = [enroll(samples(2), profile=name).helper for name in ("biokey1", "default")]
    assert writing(enroll(previous=previous)) == writing(enroll())
    assert claim(previous=previous) == 100


@pytest.mark.usefixtures("_high_claims")
def test_one_writing_is_recognized_across_profiles():
    mine = replace(load_profile("biokey1"), name="mine")
    assert claim(profile=mine, previous=[enroll().helper]) == 0
    assert claim(previous=[(enroll(profile=mine).helper, mine)]) == 0
    assert claim(samples(2), previous=[(enroll(profile=mine).helper, mine)]) == 100
    # A paper's grid gives the writing away, and its claim is 0.
    assert claim(previous=[enroll(profile="vielhauer2004", min_bits=0).helper]) == 0


@pytest.mark.usefixtures("_high_claims")
def test_a_grid_that_cannot_be_compared_counts_as_the_same_writing():
    unknown = enroll(profile=replace(load_profile("biokey1"), name="mine")).helper
    assert claim(samples(2), previous=[unknown]) == 0
    needs_a_pen = enroll([with_pen(s) for s in samples(1)], profile="scheidat2008", min_bits=0)
    assert claim(samples(2), previous=[needs_a_pen.helper]) == 0


@pytest.mark.usefixtures("_high_claims")
def test_parity_that_was_shared_earlier_is_charged():
    old = enroll({"a": samples(1), "b": samples(2)})
    assert claim(previous=[old.helper]) == 100 - 8 * len(old.match.helper.shared_parity) < 100


def test_a_writing_finds_the_profile_whose_grid_it_can_share():
    pen = [with_pen(sample) for sample in samples(1)]
    made = enroll(profile="vielhauer2004", min_bits=0), enroll(pen), enroll(profile="biokey1")
    earlier = renewal.open_previous([each.helper for each in made], load_profile(), SECRET, b"")
    # A paper's profile can claim nothing, and ink without pressure cannot use a pen's grid.
    assert renewal.profile_to_share(samples(1), earlier) is load_profile("biokey1")
    assert renewal.profile_to_share(pen, earlier).channels == ("pressure",)
    assert renewal.profile_to_share(samples(2), earlier) is None
