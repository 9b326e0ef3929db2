"""biokey2 from ink to a key. No other file depends on its weights or its intervals."""

from tests.vectors import second, second_features
from vectors.generator.kit import (
    OPENS,
    TRY,
    USE,
    File,
    enrolled,
    randomness,
    scribble,
    stored,
    writing,
)

NAME, PRESSURE, WRITERS = "biokey2", ["pressure"], 20
EDGES = {
    "a dot": [[[5, 5, 0], [5, 5, 10]]],
    "three dots": [[[0, 0, 0]], [[9, 9, 100]], [[0, 9, 200]]],
    "fewer steps than the least": [[[0, 0, 0], [30, 10, 40], [40, 50, 90], [10, 60, 150]]],
    "more steps than the most": [[[7 * n, n * n % 83, 400 * n] for n in range(90)]],
}
# Each pressure repeats, point after point.
PRESSURES = {
    "8 levels": range(100, 900, 100),
    "7 levels": range(100, 800, 100),
    "4 levels": range(100, 500, 100),
    "3 levels": range(100, 400, 100),
    "a swing of 0.03": range(910, 1001, 10),
    "a swing of 0.01": range(973, 1001, 3),
    "zeros, which are no level": range(0, 800, 100),
}


def build():
    inks = {f"finger {n}": scribble(n) for n in range(WRITERS)}
    inks |= {f"pen {n}": scribble(WRITERS + n, pen=True) for n in range(WRITERS)}
    inks |= {name: {"channels": ["x", "y", "t"], "strokes": rows} for name, rows in EDGES.items()}
    inks |= {name: _pressed(lambda n, _, p=p: p[n % len(p)]) for name, p in PRESSURES.items()}
    inks["rescaled"] = _pressed(lambda _, pressure: pressure / 1024 + 0.25)
    file = File(f"{NAME}, on synthetic ink.", inks)

    file.group("Description", "The description, to 4 decimals", 0.001, profile=NAME)
    file.valid("without pressure", "Float", ink="finger 2")
    file.valid("with pressure", "Float", ink="pen 1", channels=PRESSURE)

    file.group("Features", "Without pressure", 1, profile=NAME)
    for name in [*list(inks)[:WRITERS], *EDGES]:
        file.valid(name, "Float Edge" if name in EDGES else "Float", ink=name)
    file.valid("a pen's pressure is not read", "Float", {"enrolledChannels": PRESSURE}, ink="pen 0")

    file.group("Features", "With pressure", 1, profile=NAME, channels=PRESSURE)
    pens = [file.valid(f"pen {n}", "Float", ink=f"pen {n}") for n in range(WRITERS)]
    file.valid("pen 0, with its pressure in another unit", "Float", pens[0], ink="rescaled")
    file.valid("8 levels", "Float Edge", {"enrolledChannels": PRESSURE}, ink="8 levels")
    for name in ("7 levels", "4 levels", "a swing of 0.03", "zeros, which are no level"):
        file.valid(
            f"{name}: too little to enroll", "Float Edge", {"enrolledChannels": []}, ink=name
        )
    for name in ("3 levels", "a swing of 0.01", "finger 0"):
        file.invalid(f"{name}: too little to unlock", "Edge", "features", ink=name)

    _to_a_key(file, "finger", 2, [])
    _to_a_key(file, "pen", WRITERS + 2, PRESSURE)
    file.invalid("ink without pressure", "WrongSecret", "writings", inks={"signature": "finger 2"})
    return file


def _pressed(change):
    """The ink of pen 0, with `change(number, pressure)` as each point's pressure."""
    ink = scribble(WRITERS, pen=True)
    rows = [[*row[:3], change(n, row[3])] for n, row in enumerate(ink["strokes"][0])]
    return ink | {"strokes": [rows]}


def _to_a_key(file, device, writer, channels):
    profile, random = second.variant(second.built_in()[NAME], channels), randomness(device)
    inks = (second_features.strokes_of(scribble(writer, n, True)) for n in range(1, 7))
    samples = [second_features.features(profile, ink) for ink in inks]
    settings = {"profile": NAME, "channels": channels, "samples": samples}
    file.group("Intervals", f"Six samples by {device} 2", **settings)
    file.valid("usual", "Float", strict=False)
    file.valid("strict", "Float", strict=True)

    writings = [writing("signature", profile, samples)]
    helper = stored(*enrolled(writings, random, profile=profile, channels=channels), random)
    file.group("Unlock", f"Those samples, enrolled by {device} 2", helper=helper, **TRY, **USE)
    file.valid("a new sample", "Float", OPENS, "signature", inks={"signature": f"{device} 2"})
    file.invalid("another writer", "WrongSecret", "confirm", inks={"signature": f"{device} 3"})
