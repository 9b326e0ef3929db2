"""Several writings: all of them, or k of n."""

from itertools import combinations

import pytest

from biokey import InvalidArgument
from tests.extractor.common import enroll, ink, opens, reproduce, samples

WRITERS = {"a": 1, "b": 2, "c": 3, "d": 4, "e": 5}


def several(names, **options):
    return enroll({name: samples(WRITERS[name]) for name in names}, **options)


def own(names):
    return {name: ink(WRITERS[name]) for name in names}


@pytest.mark.parametrize(("require", "names"), [(1, "ab"), (2, "ab"), (2, "abc"), (3, "abcde")])
def test_any_k_open_it_and_no_fewer(require, names):
    made, wrong = several(names, require=require), dict.fromkeys(names, ink(9))
    for subset in combinations(names, require):
        assert opens(made, own(reversed(subset)))
        assert opens(made, wrong | own(subset))
        assert not opens(made, wrong | own(subset[1:]))


def test_all_are_required_by_default_and_each_under_its_name():
    made = several("abcde")
    assert opens(made, own("abcde"))
    assert not opens(made, own("abcde") | {"a": ink(2), "b": ink(1)})
    for given, cause in [(own("abcd"), "too few"), (ink(1), "by name"), ({"f": ink(1)}, "'f'")]:
        with pytest.raises(InvalidArgument, match=cause):
            reproduce(made, given)


def test_one_of_several_needs_no_name():
    made = several("abc", require=1)
    assert [opens(made, ink(writer)) for writer in (1, 2, 3, 9)] == [True, True, True, False]


def test_names_match_in_any_normal_form():
    assert opens(enroll({"e\u0301": samples(1)}), {"\u00e9": ink(1)})
    assert opens(enroll({"\u00e9": samples(1)}), {"e\u0301": ink(1)})


def test_the_claim_is_the_weakest_subsets():
    alone = sorted(several(name).strength.handwriting_bits for name in "abc")
    assert several("abc", require=1).strength.handwriting_bits == alone[0]
    two = several("abc", require=2).strength.handwriting_bits
    assert alone[0] <= two <= alone[0] + alone[1] + 0.2
