"""pad.js on its own, in a page such as a wallet's author would write."""

import json

import numpy as np
import pytest

from biokey.capture.assets import pad_script
from biokey.errors import InvalidInk
from biokey.ink.read import read_ink
from biokey.ink.synthetic import SyntheticWriter

SAMPLE = SyntheticWriter(1).sample(0)


@pytest.fixture
def pad(loop, tab, tmp_path):
    page = """<body style="margin: 0"><canvas style="width: 80vw; height: 400px"></canvas>
        <script src="pad.js"></script>
        <script>const pad = new BiokeyPad(document.querySelector("canvas"))</script>"""
    (tmp_path / "page.html").write_text(page)
    (tmp_path / "pad.js").write_text(pad_script())
    loop.run_until_complete(tab.page.goto((tmp_path / "page.html").as_uri()))
    return tab


async def recorded(pad):
    return await pad.page.evaluate("JSON.stringify(pad)")


async def places(pad):
    strokes = json.loads(await recorded(pad))["strokes"]
    return [[tuple(point[:2]) for point in stroke] for stroke in strokes]


async def fire(pad, *events):
    """Dispatch events that DevTools cannot make, such as those of other browsers."""
    await pad.page.evaluate(
        """(events) => events.forEach(({ type, time, coalesced, ...init }, i) => {
            const make = (more, value) => Object.defineProperty(
                new PointerEvent(type, { ...init, ...more }), "timeStamp", { value });
            const event = make({}, time ?? 1000 + 10 * i);
            event.getCoalescedEvents =
                coalesced && (() => coalesced.map((more) => make(more, more.time)));
            document.querySelector("canvas").dispatchEvent(event);
        })""",
        list(events),
    )


def contact(kind, id, *points, **more):
    """The events of one contact: it lands, moves through `points`, and lifts."""
    types = ["pointerdown"] + ["pointermove"] * (len(points) - 1) + ["pointerup"]
    return [
        {"type": type, "pointerType": kind, "pointerId": id, "clientX": x, "clientY": y}
        | {"buttons": int(type != "pointerup"), **more}
        for type, (x, y) in zip(types, [*points, points[-1]], strict=True)
    ]


LINE = [(10, 10), (50, 30), (90, 80)]
DOT = [(70, 5)]


def assert_same_writing(ink, original):
    def shape(each):
        xy = each.points[:, :2] - each.points[:, :2].min(0)
        return xy / xy.max()

    # On a busy machine DevTools shifts the odd time stamp, and Chromium drops the odd touch.
    assert len(ink.starts) == len(original.starts)
    assert 0.98 * len(original.points) <= len(ink.points) <= len(original.points)
    lags = abs(ink.channel("t")[:, None] - original.channel("t"))
    errors = abs(shape(ink) - shape(original)[lags.argmin(1)]).max(1)
    assert np.mean(errors < 1e-3) > 0.95
    assert np.std(lags.min(1)) < 1


@pytest.mark.parametrize("pointer", ["pen", "mouse"])
async def test_every_coalesced_point_is_kept_with_its_own_time(pad, pointer):
    await pad.page.evaluate("window.moves = 0; addEventListener('pointermove', () => moves++)")
    await pad.write(SAMPLE, pointer)
    ink = read_ink((await recorded(pad)).encode())
    assert_same_writing(ink, SAMPLE)
    assert await pad.page.evaluate("moves") < len(SAMPLE.points) - len(SAMPLE.starts)
    assert ("pressure" in ink.channels) == (pointer == "pen")


async def test_a_finger_writes(pad):
    await pad.write(SAMPLE, "touch")
    assert_same_writing(read_ink((await recorded(pad)).encode()), SAMPLE)


async def test_a_canvas_resized_between_samples_does_not_stretch_the_ink(pad):
    await pad.write(SAMPLE)
    await pad.page.set_viewport_size({"width": 400, "height": 700})
    await pad.page.evaluate("pad.clear()")
    await pad.write(SAMPLE)
    assert_same_writing(read_ink((await recorded(pad)).encode()), SAMPLE)


async def test_hover_and_the_right_button_leave_no_ink_but_shift_writes(pad):
    mouse, keyboard = pad.page.mouse, pad.page.keyboard
    await mouse.move(5, 5, steps=2)
    await mouse.click(20, 20, button="right")
    assert await pad.page.evaluate("pad.empty")
    for stroke in (LINE, DOT):
        await keyboard.down("Shift")
        for point in stroke:
            await mouse.move(*point)
        await keyboard.up("Shift")
    await mouse.move(200, 200)
    assert await places(pad) == [LINE, DOT]


async def test_a_stroke_goes_on_past_the_edge(pad):
    await pad.page.mouse.move(10, 390)
    await pad.page.mouse.down()
    await pad.page.mouse.move(20, 450)
    await pad.page.mouse.move(30, 390)
    await pad.page.mouse.up()
    assert await places(pad) == [[(10, 390), (20, 450), (30, 390)]]


@pytest.mark.parametrize("writer", ["pen", "mouse", "touch"])
async def test_a_palm_is_left_out_even_if_it_lands_first(pad, writer):
    *rest, lift = contact("touch", 9, (200, 200), (203, 202))
    brush = contact("touch", 8, (300, 200), width=120, height=90)
    await fire(pad, *brush, *rest, *contact(writer, 2, *LINE), *contact(writer, 3, *DOT), lift)
    assert await places(pad) == [LINE, DOT]
    await pad.page.evaluate("pad.undo(); pad.undo()")
    assert await pad.page.evaluate("pad.empty")


async def test_a_second_finger_and_a_cancelled_touch_are_left_out(pad):
    land, *rest = contact("touch", 2, *LINE)
    cancelled = contact("touch", 4, (0, 0), (300, 300))
    cancelled[-1]["type"] = "pointercancel"
    await fire(pad, land, *contact("touch", 3, (200, 200), (210, 210)), *rest, *cancelled)
    assert await places(pad) == [LINE]


async def test_a_pen_reported_as_a_mouse_keeps_its_pressure(pad):
    events = contact("mouse", 1, *LINE)
    await fire(pad, *(e | {"pressure": p} for e, p in zip(events, [0.25, 0.5, 1, 0], strict=True)))
    assert list(read_ink((await recorded(pad)).encode()).channel("pressure")) == [0.25, 0.5, 1]


async def test_coalesced_lists_that_are_missing_empty_or_without_times(pad):
    land, missing, empty, timeless, lift = contact("pen", 1, *LINE, (99, 99))
    empty["coalesced"] = []
    timeless["coalesced"] = [{"clientX": 95, "clientY": 90, "time": 0}, {"time": 0}]
    await fire(pad, land, missing, empty, timeless, lift)
    assert await places(pad) == [[*LINE, (95, 90), (99, 99)]]
    [stroke] = json.loads(await recorded(pad))["strokes"]
    assert [point[2] for point in stroke] == [0, 10, 20, 30, 30]


async def test_a_browser_whose_clock_stands_still_gets_a_message(pad):
    await fire(pad, *contact("pen", 1, *LINE, time=0))
    with pytest.raises(InvalidInk, match="time"):
        read_ink((await recorded(pad)).encode())


async def test_a_dot_shows_and_fading_hides_ink_without_losing_it(pad):
    await fire(pad, *contact("pen", 1, *DOT))
    assert await pad.painted() > 0
    await pad.page.evaluate("pad.fade = true")
    await fire(pad, *contact("pen", 1, *LINE))
    await pad.page.wait_for_timeout(600)
    assert await pad.painted() == 0
    assert await places(pad) == [DOT, LINE]


async def test_a_canvas_without_a_css_size_keeps_its_size_on_a_dense_screen(pad):
    metrics = {"width": 800, "height": 600, "deviceScaleFactor": 2, "mobile": False}
    await pad.devtools.send("Emulation.setDeviceMetricsOverride", metrics)
    sizes = await pad.page.evaluate(
        """async () => {
            const canvas = document.body.appendChild(document.createElement("canvas"));
            new BiokeyPad(canvas);
            for (let i = 0; i < 5; i++) await new Promise(requestAnimationFrame);
            return [canvas.clientWidth, canvas.clientHeight, canvas.width, canvas.height];
        }"""
    )
    assert sizes == [300, 150, 600, 300]
