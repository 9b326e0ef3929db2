"""A user at the pad, played through Chromium's DevTools."""

import asyncio
import queue
import time

import numpy as np

from biokey.capture.pad import Pad


class Tab:
    @classmethod
    async def create(cls, chromium, **options):
        tab = cls()
        options = {"viewport": {"width": 960, "height": 640}, **options}
        tab.page = await (await chromium.new_context(**options)).new_page()
        tab.devtools = await tab.page.context.new_cdp_session(tab.page)
        tab.errors = []
        tab.page.on("pageerror", lambda error: tab.errors.append(error))
        return tab

    async def open(self, address):
        await self.page.goto(address)
        await self.page.wait_for_selector("main[data-step]")

    async def start(self, flow, reason="Test"):
        """Run `flow(pad)` in a thread and open its page. Returns the future of its result."""
        addresses = queue.Queue()

        def run():
            with Pad(reason, browser=addresses.put, timeout=60) as pad:
                return flow(pad)

        result = asyncio.get_running_loop().run_in_executor(None, run)
        self.address = addresses.get(timeout=20)
        await self.open(self.address)
        return result

    async def text(self, id):
        return await self.page.text_content(f"#{id}")

    async def press(self, button=None, key=None):
        """Answer the current step, and wait for the next."""
        step = await self.page.get_attribute("main", "data-step")
        await (self.page.keyboard.press(key) if key else self.page.click(f"#{button}"))
        await self.page.wait_for_selector(f"main:not([data-step='{step}'])")

    async def submit(self, *samples):
        for ink in samples:
            await self.write(ink)
            await self.press("submit")

    async def write(self, ink, pointer="pen"):
        """Replay `ink` with its own timing, scaled to fit the canvas."""
        box = await self.page.locator("canvas").bounding_box()
        room = np.array([box["width"], box["height"]])
        low, extent = ink.points[:, :2].min(0), np.ptp(ink.points[:, :2], axis=0)
        scale = (0.7 * room / extent).min()
        corner = [box["x"], box["y"]] + (room - scale * extent) / 2
        start = time.time()
        for stroke in ink.strokes:
            places = corner + scale * (stroke[:, :2] - low)
            rows = np.column_stack([places, start + stroke[:, 2] / 1000]).tolist()
            # One phase at a time, since in DevTools a lift can overtake the moves before it.
            for phase, part in enumerate([rows[:1], rows[1:], rows[-1:]]):
                events = [input_event(pointer, phase, *row) for row in part]
                await asyncio.gather(*(self.devtools.send(*event) for event in events))

    async def painted(self):
        """How many of the canvas's pixels hold ink."""
        return await self.page.evaluate(
            """async () => {
                await new Promise(requestAnimationFrame);
                const canvas = document.querySelector("canvas"), { width, height } = canvas;
                const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
                return data.filter((value, i) => i % 4 === 3 && value).length;
            }"""
        )


def input_event(pointer, phase, x, y, seconds):
    """A DevTools call. Phases 0, 1 and 2 are landing, moving and lifting."""
    if pointer == "touch":
        return "Input.dispatchTouchEvent", {
            "type": ("touchStart", "touchMove", "touchEnd")[phase],
            "touchPoints": [{"x": x, "y": y}] if phase < 2 else [],
            "timestamp": seconds,
        }
    return "Input.dispatchMouseEvent", {
        "type": ("mousePressed", "mouseMoved", "mouseReleased")[phase],
        "x": x,
        "y": y,
        "timestamp": seconds,
        "button": "left",
        "buttons": int(phase < 2),
        "pointerType": pointer,
        "force": 0.3 + x % 40 / 100 if pointer == "pen" and phase < 2 else 0,
    }
