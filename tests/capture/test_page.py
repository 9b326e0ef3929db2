"""The page and its flows in Chromium, over the real library."""

import time

import pytest

import biokey
from biokey.capture.conversation import Cancelled
from biokey.capture.flows import enroll_on_pad, guesses, unlock_on_pad
from biokey.capture.pad import Prompt
from biokey.ink.synthetic import SyntheticWriter
from tests.capture.driver import input_event

SECRET = bytes(range(32))
OWNER, STRANGER = SyntheticWriter(1), SyntheticWriter(2)
SQUIGGLE = biokey.Ink.from_strokes(
    [[(0, 0, 0), (5, 9, 50), (9, 2, 100)], [(1, 5, 200), (8, 6, 250)]]
)


def build(samples, **options):
    return biokey.enroll(samples, device_secret=SECRET, stretch=biokey.Stretch.TESTING, **options)


def check(enrollment, ink):
    return biokey.reproduce(enrollment.helper, ink, device_secret=SECRET)


def one_sample(pad):
    return pad.write(Prompt("Write"))


async def test_enrollment_redoes_an_odd_sample_and_ends_with_a_real_unlock(tab):
    result = await tab.start(lambda pad: enroll_on_pad(pad, build, check))
    assert "secret word" in await tab.text("hint")
    await tab.submit(OWNER.sample(0), SQUIGGLE)
    assert await tab.text("count") == "Sample 3 of 6"
    await tab.press("back")
    await tab.submit(OWNER.sample(1), STRANGER.sample(0), *map(OWNER.sample, (3, 4, 5)))
    assert "Sample 3 of the signature is unlike" in await tab.text("note")
    await tab.submit(OWNER.sample(2))
    facts, advice = await tab.text("facts"), await tab.text("hint")
    await tab.press(key="Enter")
    await tab.submit(STRANGER.sample(1))
    assert "did not match" in await tab.text("note")
    assert not result.done()
    await tab.submit(OWNER.sample(2))
    assert await tab.text("title") == "Done"
    enrollment = await result
    assert guesses(enrollment.strength.handwriting_bits) in facts
    assert advice == enrollment.strength.advice


async def test_a_refused_enrollment_says_why_and_starts_over(tab):
    result = await tab.start(lambda pad: enroll_on_pad(pad, build, check, samples=2))
    await tab.submit(SQUIGGLE, SQUIGGLE)
    assert await tab.text("count") == "Sample 1 of 2"
    assert "start again" in await tab.text("note")
    await tab.press("cancel")
    with pytest.raises(Cancelled):
        await result


async def test_two_of_three_writings_open_and_one_can_be_passed_over(tab):
    writers = {name: SyntheticWriter(n) for n, name in enumerate(["signature", "word", "star"], 1)}
    enrollment = build({name: writer.samples(6) for name, writer in writers.items()}, require=2)
    result = await tab.start(
        lambda pad: unlock_on_pad(
            pad, lambda ink: check(enrollment, ink), writings=list(writers), require=2
        )
    )
    asked = []
    for number in (1, 1, 2):
        assert await tab.text("count") == f"Writing {number} of 2"
        title = await tab.text("title")
        asked += [name for name in writers if name in title]
        await (tab.submit(writers[asked[-1]].sample(0)) if asked[1:] else tab.press("other"))
    assert sorted(asked) == sorted(writers)
    assert (await result).symmetric("a") == enrollment.keys.symmetric("a")


def test_the_choice_of_writings_is_random():
    class Obliging:
        def write(self, prompt):
            return SQUIGGLE

    choices = {unlock_on_pad(Obliging(), frozenset, writings="abc", require=2) for _ in range(200)}
    assert choices == {frozenset("ab"), frozenset("ac"), frozenset("bc")}


async def test_it_works_by_keyboard(tab):
    result = await tab.start(one_sample)
    assert await tab.page.is_disabled("#submit")
    await tab.write(OWNER.sample(0))
    await tab.page.keyboard.press("c")
    assert await tab.painted() == 0
    await tab.page.click("#fade")
    await tab.page.keyboard.press("f")
    assert await tab.page.get_attribute("#fade", "aria-pressed") == "false"
    await tab.write(OWNER.sample(0))
    await tab.page.keyboard.press("Control+z")
    await tab.press(key="Enter")
    assert len((await result).strokes) == len(OWNER.sample(0).strokes) - 1


async def test_a_palm_beside_the_pen_presses_no_button(tab):
    result = await tab.start(one_sample)
    box, now = await tab.page.locator("#fade").bounding_box(), time.time()
    for phase in range(3):
        await tab.devtools.send(*input_event("pen", phase, 300 + 20 * phase, 300, now))
    for delay, pressed in [(0.1, "false"), (2, "true")]:
        for phase in (0, 2):
            await tab.devtools.send(
                *input_event("touch", phase, box["x"] + 30, box["y"] + 20, now + delay)
            )
        await tab.page.wait_for_timeout(200)
        assert await tab.page.get_attribute("#fade", "aria-pressed") == pressed
    await tab.press("cancel")
    with pytest.raises(Cancelled):
        await result


async def test_the_reason_stays_text(tab):
    result = await tab.start(one_sample, reason="Sign <img src=x> &amp; \u202efdp.exe\n")
    assert await tab.text("reason") == r"Sign <img src=x> &amp; \u202efdp.exe\n"
    await tab.press(key="Escape")
    assert "Nothing was saved" in await tab.text("hint")
    with pytest.raises(Cancelled):
        await result


async def test_bad_ink_is_named_and_a_reload_carries_on(tab):
    result = await tab.start(one_sample)
    await tab.page.click("canvas")
    await tab.press("submit")
    assert "point" in await tab.text("note")
    await tab.open(tab.page.url)
    assert (await tab.page.request.get(tab.address)).status == 403
    await tab.submit(SQUIGGLE)
    assert len((await result).strokes) == 2


async def test_too_many_points_are_refused_without_being_sent(tab):
    result = await tab.start(one_sample)
    sent = []
    tab.page.on("request", lambda request: sent.append(request.url))
    await tab.page.evaluate(
        """() => {
            const at = (clientX) => ({ buttons: 1, pointerType: "pen", clientX, clientY: 300 });
            const batch = Array.from({ length: 1000 }, (_, i) => new PointerEvent("", at(i / 9)));
            const canvas = document.querySelector("canvas");
            canvas.dispatchEvent(new PointerEvent("pointerdown", at(0)));
            for (let i = 0; i < 200; i++) {
                const move = new PointerEvent("pointermove", { ...at(0), coalescedEvents: batch });
                canvas.dispatchEvent(move);
            }
            document.querySelector("#submit").click();
        }"""
    )
    assert "more than 200,000 points" in await tab.text("note")
    assert sent == []
    await tab.submit(SQUIGGLE)
    assert len((await result).strokes) == 2


@pytest.mark.parametrize(("width", "height"), [(320, 568), (667, 375)])
async def test_it_fits_a_small_screen(tab, width, height):
    await tab.page.set_viewport_size({"width": width, "height": height})
    result = await tab.start(
        lambda pad: enroll_on_pad(pad, build, check), reason="Sign " + "x" * 40
    )
    await tab.submit(SQUIGGLE)
    size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
    assert await tab.page.evaluate(size) == [width, height]
    await tab.press("cancel")
    with pytest.raises(Cancelled):
        await result


@pytest.mark.parametrize(
    ("bits", "words"),
    [(0.9, "no protection"), (6.9, "60 guesses"), (29, "500 million"), (50, "1,000 trillion")],
)
def test_guesses_are_rounded_down(bits, words):
    assert words in guesses(bits)
