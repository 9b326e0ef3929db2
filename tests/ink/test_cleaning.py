"""What real devices send, and what `Ink` makes of it."""

import numpy as np
import pytest

from biokey import Ink, InvalidInk
from tests.ink.files import EPOCH, STEP, assert_same_writing, ink_of, scribble, with_hover


def times(*stamps):
    return Ink.from_strokes([[(i, i * i, t) for i, t in enumerate(stamps)]]).channel("t").tolist()


def restamped(strokes, change):
    return [np.c_[stroke[:, :2], change(stroke[:, 2])] for stroke in strokes]


@pytest.mark.parametrize(
    ("stamps", "repaired"),
    [
        ((7, 17, 27), [0, 10, 20]),
        ((0, 0, 20, 20, 40, 40), [0, 10, 20, 30, 40, 50]),
        ((0, 0, 15, 30, 30, 45), [0, 10, 20, 30, 40, 50]),
        ((0, 10, 20, 20, 500, 510), [0, 10, 16.667, 25, 500, 510]),
        ((0, 10, 8, 30, 40), [0, 6.667, 16.667, 30, 40]),
        ((100, 110, 0, 0, 140), [0, 10, 20, 30, 40]),
        ((900, 910, 920, 300, 310), [0, 10, 20, 30, 40]),
        ((0, 5000, 5010), [0, 5000, 5010]),
    ],
)
def test_exact_repairs(stamps, repaired):
    assert times(*stamps) == repaired


@pytest.mark.parametrize(("tick", "error"), [(15.625, 0.1), (50, 0.1), (100, 0.4)])
def test_a_coarse_clock_loses_no_point_and_keeps_the_pace(tick, error):
    strokes = scribble(1)
    ink = ink_of(restamped(strokes, lambda t: t // tick * tick))
    assert_same_writing(ink, ink_of(strokes), milliseconds=tick)
    steps = np.concatenate([np.diff(stroke[:, 2]) for stroke in ink.strokes])
    assert np.median(abs(steps - STEP)) < error * STEP


def test_epoch_time_and_events_delivered_twice_change_nothing():
    strokes = scribble()
    doubled = [np.repeat(stroke, 2, axis=0) for stroke in restamped(strokes, lambda t: t + EPOCH)]
    assert ink_of(doubled) == ink_of(strokes)


def test_zero_stamps_among_epoch_time_are_filled_even_at_the_start():
    strokes = scribble()
    gaps = restamped(strokes, lambda t: np.where(np.arange(len(t)) % 4, t + EPOCH, 0))
    assert_same_writing(ink_of(gaps), ink_of(strokes), milliseconds=2 * STEP)


def test_a_resting_pen_and_a_dot_are_kept_and_an_empty_stroke_is_not():
    ink = Ink.from_strokes([[(1, 1, 0), (1, 1, 9), (2, 2, 18)], [], [(5, 5, 90)]])
    assert [len(stroke) for stroke in ink.strokes] == [3, 1]


def test_hover_is_cut_out_but_a_landing_and_a_light_stroke_are_not():
    strokes = scribble()
    assert Ink.from_strokes([with_hover(strokes)], ["pressure"]) == Ink.from_strokes(
        strokes, ["pressure"]
    )
    strokes[0][-2:, 3] = strokes[1][:2, 3] = strokes[2][:, 3] = 0
    assert_same_writing(Ink.from_strokes(strokes, ["pressure"]), ink_of(strokes))


@pytest.mark.parametrize("place", [0, 1, 4])
def test_a_resting_palm_is_dropped_and_a_dot_beside_it_is_not(place):
    strokes = scribble()
    end = strokes[-1][-1, 2]
    strokes.append(np.array([[1500, 1200, end + 100]]))
    palm = np.array([(9000 + t % 3, 9000, t) for t in range(0, end + 400, 20)])
    assert ink_of([*strokes[:place], palm, *strokes[place:]]) == ink_of(strokes)


def test_two_moving_contacts_are_refused():
    strokes = scribble()
    with pytest.raises(InvalidInk, match="second finger"):
        ink_of([*strokes, strokes[1] + (0, 900, 3, 0)])


def test_two_contacts_in_one_stroke_are_refused():
    strokes = scribble()
    strokes[1][5:25:2, :2] = 6000
    with pytest.raises(InvalidInk, match="second finger"):
        ink_of(strokes)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: 0 * t, "all equal or zero"),
        (lambda t: 0 * t + EPOCH, "all equal or zero"),
        (lambda t: t[::-1], "backwards"),
        (lambda t: t - t[0], "start again in each stroke"),
        (lambda t: t / 1000, "seconds"),
        (lambda t: t * 1000, "10 minutes"),
        (lambda t: t * (t[0] == 0), "stroke 2 are all zero"),
        (lambda t: t * np.nan, "not a finite number"),
        (lambda t: t * 1e200, "out of range"),
    ],
)
def test_time_beyond_repair_is_named(change, cause):
    with pytest.raises(InvalidInk, match=cause):
        ink_of(restamped(scribble(), change))


@pytest.mark.parametrize(
    ("strokes", "channels", "cause"),
    [
        ([], (), "empty"),
        ([[], []], (), "empty"),
        (None, (), "list of strokes"),
        ([[(1, 2, 3)]], (), "one point"),
        ([[(1, 2, 3), (1, 2, 3)]], (), "one point"),
        ([(1, 2, 3), (4, 5, 6)], (), "not a list of points"),
        ([[(1, 2, 3), (4, 5)]], (), "differ in length"),
        ([[(1, 2, 3), (4, None, 6)]], (), "y of point 2 is not a finite"),
        ([[(1, 2, 3), (4, "five", 6)]], (), "not a number"),
        ([[(1, 2, 3), (np.inf, 5, 6)]], (), "x of point 2 is not a finite"),
        ([[(1, 2), (4, 5)]], (), "no time channel"),
        ([[(1, 2), (4, 5)]], ("x", "y"), "no time channel"),
        ([[(1, 2, 3, 4)]], (), "name them in channels"),
        ([[(1, 2, 3, 4)]], "pressure", "list of names"),
        ([[(1, 2, 3, 4)]], ("x", "y", "t", "x"), "twice"),
        ([np.zeros((200_001, 3))], (), "200,000 points"),
    ],
)
def test_bad_strokes_are_named(strokes, channels, cause):
    with pytest.raises(InvalidInk, match=cause):
        Ink.from_strokes(strokes, channels)


def test_channels_name_the_extra_columns_or_all_of_them():
    strokes = scribble()
    ink = Ink.from_strokes(strokes, ["pressure"])
    assert ink.channels == ("x", "y", "t", "pressure")
    assert ink.channel("pressure")[0] == strokes[0][0, 3]
    assert ink == Ink.from_strokes([s[:, ::-1] for s in strokes], ["pressure", "t", "y", "x"])


def test_ink_is_a_private_read_only_copy():
    stroke = np.array([[1.0, 2, 30], [4, 5, 60]])
    ink = Ink.from_strokes([stroke])
    assert stroke[0, 2] == 30
    assert not ink.points.flags.writeable
    assert repr(ink) == "<Ink>"


@pytest.mark.parametrize("seed", range(150))
def test_repair_is_idempotent_and_blind_to_place_and_size(seed):
    rng = np.random.default_rng(seed)
    tick, jitter = rng.choice([0.001, 1, 15.625, 45]), rng.choice([0, 4, 20])
    strokes = restamped(
        scribble(seed, rng.integers(1, 6)),
        lambda t: (t + 1000 + rng.uniform(0, jitter, len(t))) // tick * tick,
    )
    strokes = [np.repeat(s, rng.integers(1, 3, len(s)), axis=0) for s in strokes]
    ink = ink_of(strokes)
    assert ink.channel("t")[0] == 0
    assert (np.diff(ink.channel("t")) > 0).all()
    assert ink_of(ink.strokes) == ink
    scale = rng.uniform(0.01, 100)
    moved = ink_of([stroke * (scale, scale, 1) + (77, -5e4, 0) for stroke in strokes])
    assert moved.channel("t").tolist() == ink.channel("t").tolist()
