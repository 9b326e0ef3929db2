"""Enrolling a writing again leaks no more than it must."""

import numpy as np
import pytest

from biokey import InvalidArgument, load_profile
from biokey.extractor import renewal
from biokey.extractor.helper import open_helper
from biokey.extractor.reproduction import matrix_of
from tests.extractor.common import SECRET, enroll, ink, opens, samples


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
    profile, old = load_profile(), open_helper(enroll().helper, SECRET)
    matrix = matrix_of(old.writings[0])
    rows = np.array([profile.features.extract(sample) for sample in samples(1)])
    # Half the components stay, which tells that it is the same writing.
    drift = (0.3 * matrix.lengths * (np.arange(len(matrix.lengths)) % 2)).astype(np.int64)
    fit = renewal.fit(profile, rows + drift, [old], strict=False)
    assert (fit.matrix.lengths == matrix.lengths).all()
    assert (fit.matrix.offsets != matrix.offsets).any()
    assert fit.loss > 0


def test_strict_is_kept_but_cannot_be_added():
    old = enroll(strict=True)
    assert writing(enroll(previous=[old.helper], strict=True)).lengths == writing(old).lengths
    with pytest.raises(InvalidArgument, match="without strict"):
        enroll(previous=[enroll().helper], strict=True)


def test_other_writings_and_profiles_change_nothing():
    previous = [enroll(samples(2)).helper, enroll(profile="vielhauer2004", min_bits=0).helper]
    new, alone = enroll(previous=previous), enroll()
    assert (writing(new), new.strength) == (writing(alone), alone.strength)


def test_parity_that_was_shared_earlier_is_charged():
    old = open_helper(enroll({"a": samples(1), "b": samples(2)}).helper, SECRET)
    rows = np.array([load_profile().features.extract(sample) for sample in samples(1)])
    assert renewal.fit(load_profile(), rows, [old], strict=False).loss >= 8 * len(old.shared_parity)
