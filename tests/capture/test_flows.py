"""Enrolling and unlocking in each browser, over the real library."""

import time
from functools import partial

import numpy as np
import pytest

import biokey
from biokey.analysis.variations import with_usual_pressure
from biokey.capture.conversation import Cancelled
from biokey.capture.flows import enroll_on_pad, unlock_on_pad
from biokey.capture.wording import strength_prompt
from biokey.errors import GuardLocked, GuardUnreachable, GuardWaiting, NoMatch, WrongGuard
from biokey.extractor.strength import Settings, Strength
from biokey.hashing.figures import HARDWARE, measured, time_to_break
from biokey.ink.synthetic import SyntheticWriter
from tests.browser import until
from tests.guard.servers import running

SECRET = bytes(range(32))
OWNER, STRANGER = SyntheticWriter(1), SyntheticWriter(2)
WRITERS = {"signature": OWNER, "word": SyntheticWriter(3), "drawing": SyntheticWriter(4)}


def lines(count):
    """Nearly straight lines, which protect nothing."""
    x = np.linspace(0, 100, 60)
    return [biokey.Ink.from_strokes([np.c_[x, x * (n + 1) / 9, x * 9]]) for n in range(count)]


def build(samples, **options):
    return biokey.enroll(samples, device_secret=SECRET, stretch=biokey.Stretch.TESTING, **options)


def check(enrollment, ink, **options):
    return biokey.reproduce(enrollment.helper, ink, device_secret=SECRET, **options)


def enrolling(**options):
    return partial(enroll_on_pad, build=build, check=check, **options)


def everything(tab):
    return tab.value("document.body.innerText")


def test_enrollment_redoes_an_odd_sample_and_ends_with_a_real_unlock(tab):
    result = tab.start(enrolling())
    assert "secret" in tab.text("title")
    assert "signature" not in tab.text("title")
    tab.submit(OWNER.sample(0), STRANGER.sample(1))
    assert tab.text("count") == "Sample 3 of 6"
    tab.press("back")
    tab.submit(OWNER.sample(1), STRANGER.sample(0), *map(OWNER.sample, (3, 4, 5)))
    assert "Sample 3 of the writing is unlike" in tab.text("note")
    assert tab.text("count") == "Sample 3 of 6"
    tab.submit(OWNER.sample(2))
    title, text = tab.text("title"), everything(tab)
    tab.press(key="Enter")
    assert tab.text("title").startswith("Test unlock")
    assert tab.has("#progress[hidden]")
    tab.submit(STRANGER.sample(1))
    assert "did not match" in tab.text("note")
    assert not result.done()
    tab.submit(OWNER.sample(2))
    assert tab.ending()[0] == "done"
    assert title.endswith(f": {int(result.result().strength.handwriting_bits)} bits")
    assert "The keystore is the file" in text
    assert "The device secret is a random key" in text
    assert HARDWARE in text


def test_a_pens_pressure_is_enrolled_and_its_absence_is_told_as_such(tab):
    samples = [with_usual_pressure(ink) for ink in OWNER.samples(6)]
    result = tab.start(enrolling())
    tab.submit(*samples)
    assert "A pen that reports pressure" in tab.text("facts")
    tab.press("submit")

    def finger_then_pen():
        tab.submit(samples[0], pointer="touch")
        assert "pressure" in tab.text("note")
        assert "match" not in tab.text("note")
        tab.submit(samples[0])
        assert tab.ending()[0] == "done"

    finger_then_pen()
    tab.start(lambda pad: unlock_on_pad(pad, partial(check, result.result())))
    finger_then_pen()


def test_starting_over_asks_first(tab):
    result = tab.start(enrolling())
    tab.submit(*OWNER.samples(6))
    tab.click("#restart")
    assert "Discard the 6 samples" in tab.text("question")
    tab.click("#keep")
    tab.press("submit")
    assert tab.text("title").startswith("Test unlock")
    tab.discard("restart")
    assert tab.text("count") == "Sample 1 of 6"
    tab.press("cancel")
    assert isinstance(result.exception(), Cancelled)


def test_a_refused_writing_is_redone_at_once_and_alone_and_every_writing_is_tested(tab):
    screen = partial(biokey.load_profile(None).screen_so_far, require=2)
    flow = enrolling(writings=list(WRITERS), require=2, screen=screen)
    result = tab.start(partial(flow, build=partial(build, require=2)))
    assert "signature" not in tab.text("hint")  # Its heading asks for one.
    tab.submit(*OWNER.samples(6))
    tab.submit(*map(OWNER.sample, range(6, 12)))
    assert "are the same writing" in tab.text("note")
    assert (tab.text("title"), tab.text("count")) == ("Write your “word”", "Sample 1 of 6")
    tab.submit(*WRITERS["word"].samples(6), *WRITERS["drawing"].samples(6))
    tab.press("submit")
    for number, (name, writer) in enumerate(WRITERS.items(), 1):
        assert tab.text("count") == f"Test {number} of 3"
        tab.submit(STRANGER.sample(0))  # The two others would open it, so they must not be used.
        assert "did not match" in tab.text("note")
        assert name in tab.text("title")
        tab.submit(writer.sample(2))
    assert tab.ending()[0] == "done"
    result.result()


def test_without_a_screen_only_the_refused_writing_is_lost_and_the_user_can_redo_one(tab):
    built = []

    def keeping(samples):
        built.append(samples)
        return build(samples, require=1)

    result = tab.start(partial(enrolling(writings=["word", "mark"], require=1), build=keeping))
    tab.submit(*OWNER.samples(6), *map(OWNER.sample, range(6, 12)))
    assert tab.text("title") == "Write your “mark”"
    tab.submit(*STRANGER.samples(6))
    tab.press("redo")
    tab.press("submit")  # Keep them all.
    tab.press("redo")
    assert tab.text("b") == "Redo “mark”"
    tab.press("b")
    tab.submit(*WRITERS["word"].samples(6))
    assert len(built) == 3
    assert all(samples["word"] == built[0]["word"] for samples in built)
    tab.discard("cancel")
    assert isinstance(result.exception(), Cancelled)


def test_a_plain_shape_is_refused_with_its_reason(tab):
    result = tab.start(enrolling())
    tab.submit(*lines(6))
    assert tab.text("count") == "Sample 1 of 6"
    assert "start this writing again" in tab.text("note")
    tab.press("cancel")
    assert isinstance(result.exception(), Cancelled)


def test_two_of_three_writings_open_and_one_can_be_skipped(tab):
    enrollment = build({name: writer.samples(6) for name, writer in WRITERS.items()}, require=2)
    attempt = partial(check, enrollment)
    result = tab.start(lambda pad: unlock_on_pad(pad, attempt, writings=list(WRITERS), require=2))
    assert tab.text("other") == "Skip this writing"
    asked = []
    for number in (1, 1, 2):
        assert tab.text("count") == f"Writing {number} of 2"
        asked += [name for name in WRITERS if name in tab.text("title")]
        tab.submit(WRITERS[asked[-1]].sample(0)) if asked[1:] else tab.press("other")
    assert sorted(asked) == sorted(WRITERS)
    assert result.result().symmetric("a") == enrollment.keys.symmetric("a")


def test_the_choice_of_writings_is_random():
    class Obliging:
        def write(self, prompt):
            return sample

    sample = OWNER.sample(0)
    choices = {unlock_on_pad(Obliging(), frozenset, writings="abc", require=2) for _ in range(200)}
    assert choices == {frozenset("ab"), frozenset("ac"), frozenset("bc")}


def test_an_unlock_names_no_signature_and_no_passphrase_that_there_is_not(tab):
    attempt = partial(check, build(OWNER.samples(6)))
    result = tab.start(lambda pad: unlock_on_pad(pad, attempt))
    for n in range(3):
        tab.submit(STRANGER.sample(n))
        assert "did not match" in tab.text("note")
        assert not any(word in everything(tab) for word in ("signature", "passphrase", "tries"))
    tab.press("cancel")
    assert isinstance(result.exception(), NoMatch)


def test_a_mistyped_passphrase_is_retyped_without_writing_again(tab):
    enrollment, typed, seen = build(OWNER.samples(6), passphrase="right"), ["wrong"], []

    def attempt(ink):
        return check(enrollment, ink, passphrase=typed[-1])

    def retype():
        until(lambda: seen)
        typed.append("right")

    result = tab.start(lambda pad: unlock_on_pad(pad, attempt, retype_passphrase=retype))
    assert not tab.has("#retype")
    tab.submit(OWNER.sample(0))
    assert "or the passphrase" in tab.text("note")
    tab.press("retype")
    seen.append(tab.text("title"))
    assert seen == ["Go to your terminal"]
    assert result.result().symmetric("a") == enrollment.keys.symmetric("a")


@pytest.fixture
def guarded(tmp_path):
    """A real guard that waits after two misses and locks after four, and an unlock through it."""
    with running(tmp_path / "guard", "--wait-after=2", "--wait=3", "--lock-after=4") as server:
        guard = server.guard()
        yield server, partial(check, build(OWNER.samples(6), guard=guard), guard=guard)


def test_a_guards_tries_and_waits_are_shown(tab, guarded):
    result = tab.start(lambda pad: unlock_on_pad(pad, guarded[1], tries_left=4))
    assert "4 tries are left" in tab.text("note")
    tab.submit(STRANGER.sample(0))
    assert "3 tries are left" in tab.text("note")
    tab.submit(STRANGER.sample(1))
    assert "2 tries are left" in tab.text("note")
    assert tab.text("submit").startswith("Wait")
    tab.write(OWNER.sample(0))
    tab.wait_for("#submit:enabled")
    tab.press("submit")  # Any earlier, and the guard would refuse it.
    assert tab.ending()[0] == "done"
    result.result()


def test_a_try_during_a_wait_that_began_elsewhere_is_no_miss(tab):
    def attempt(ink):
        raise GuardWaiting("not yet", 30)

    result = tab.start(lambda pad: unlock_on_pad(pad, attempt))
    tab.submit(OWNER.sample(0))
    assert "not judged" in tab.text("note")
    assert "match" not in tab.text("note")
    time.sleep(1)
    tab.open(tab.value("location.href"))
    tab.write(OWNER.sample(0))
    assert tab.has("#submit:disabled")
    assert 0 < int(tab.text("submit").split()[1]) < 30  # A reload does not start it afresh.
    tab.discard("cancel")
    assert isinstance(result.exception(), Cancelled)


def test_a_guard_that_is_down_is_not_called_wrong_handwriting(tab, guarded):
    server, attempt = guarded
    result = tab.start(lambda pad: unlock_on_pad(pad, attempt))
    tab.submit(STRANGER.sample(0))
    server.kill()
    tab.submit(OWNER.sample(0))
    assert isinstance(result.exception(), GuardUnreachable)
    outcome, text = tab.ending()
    assert outcome == "stopped"
    assert server.address in text
    assert "match" not in text


@pytest.mark.parametrize(
    "error",
    [
        WrongGuard("the guard has another certificate"),
        GuardLocked("the guard has locked"),
        NoMatch("that was the last try", 0),
    ],
)
def test_a_guards_refusal_ends_the_pad_in_its_own_words(tab, error):
    def attempt(ink):
        raise error

    result = tab.start(lambda pad: unlock_on_pad(pad, attempt))
    tab.submit(OWNER.sample(0))
    assert result.exception() is error
    outcome, text = tab.ending()
    assert outcome == "stopped"
    assert str(error) in text.lower()
    assert "match" not in text


def test_the_strength_screen_gives_the_slots_own_figures():
    cheap = biokey.Stretch(8 * 1024, 1, 1)
    prompt = strength_prompt(Strength(41.9, settings=Settings("biokey1", False, (), cheap)))
    texts = [text for _, text in prompt.facts]
    assert prompt.title.endswith("41 bits")
    assert texts[0] == f"41 bits: {time_to_break(41.9, memory_kib=8 * 1024, passes=1)} to break"
    assert "no protection" in texts[1]
    assert str(measured("biokey1").forgers) in texts[3]
    custom = strength_prompt(Strength(41.9, settings=Settings("", True, ("pressure",), cheap)))
    assert "Not measured" in custom.facts[3][1]
    assert "pressure" in custom.facts[4][1]


@pytest.mark.parametrize("has_passphrase", [False, True])
def test_a_passphrase_is_advised_only_where_there_is_none(has_passphrase):
    prompt = strength_prompt(Strength(3, has_passphrase=has_passphrase))
    assert ("passphrase" in prompt.hint) != has_passphrase
    assert ("passphrase" in prompt.facts[1][1]) == has_passphrase
