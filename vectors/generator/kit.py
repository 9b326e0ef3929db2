"""Files and cases, and the ink, grids and randomness that they are made of on every machine."""

import hashlib
import json
import re
from itertools import count
from math import sin
from pathlib import Path

from biokey.vectors import verify
from tests.vectors import second, second_helper

FOLDER = Path(__file__).parents[1]
NOTES = {
    "Normal": "An ordinary case.",
    "Float": "Computed in floating point: compare within the group's tolerance.",
    "Edge": "A value on, or just past, the edge of an interval or a range.",
    "Cap": "A parameter at, or just past, its limit. Refuse it before using it.",
    "Unicode": "Text whose normal form, letter case or white space matters.",
    "Policy": "Several writings, all or k of n.",
    "Damage": "Changed, with the checksum left as it was.",
    "Tampering": "Changed, with the checksum made right again.",
    "Planted": "Made by someone without the root, to pass for the owner's.",
    "Malformed": "Input that breaks a rule of its format.",
    "WrongSecret": "Intact data, with the wrong secret, context, passphrase or writing.",
    "Format1": "Holds what release 1 wrote.",
}
USE = {"label": "default", "length": 32, "message": b"biokey"}
KEY, DEVICE_SECRET = bytes(range(32)), bytes(range(32, 64))
OPENS = {"key": KEY}
TRY = {"deviceSecret": DEVICE_SECRET, "passphrase": ""}
CHEAP = 8, 1, 1  # The least cost that Argon2id allows.

# 32 components keep the files short, and no case on this profile depends on a trained one.
SMALL_FILE = (
    b'biokey-profile 1\n{"kind":"profile","name":"small",'
    b'"features":{"kind":"paper-features","mask":{"dtype":"|b1","shape":[50]}},'
    b'"intervals":{"kind":"even-centered","scale":6.0,"power":0.15,"strict":0.9},'
    b'"code":{"kind":"soft-reed-solomon","symbols":2,"spare":1,"shrink":60},'
    b'"min_samples":4,"population":null,"trained_on":[]}\n' + b"\1" * 32 + bytes(18)
)
SMALL = second.read_profile(SMALL_FILE)


def noise(seed, size=32):
    return hashlib.shake_256(seed.encode()).digest(size)


def integers(seed, size, low, high):
    """From `low` to `high`, both included. numpy's generators may change between releases."""
    data = noise(seed, 8 * size)
    return [low + int.from_bytes(data[8 * i : 8 * i + 8]) % (high - low + 1) for i in range(size)]


def randomness(seed):
    """A source of salts and keys that is the same at each run."""
    calls = count()
    return lambda size: noise(f"{seed} {next(calls)}", size)


def flip(data, at=-1):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def scribble(writer, sample=0, pen=False):
    """One to four strokes of sine waves, in whole numbers. A writer's samples differ a little."""
    a, b, c, d = (n / 1000 for n in integers(f"writer {writer}", 4, 150, 450))
    period, pause = 8 + 3 * (writer % 7), 3 + 11 * (writer % 5)
    sway = [0, 1, -1, 2, -2, 3, -3][sample] / 100
    strokes, length = [], 96 // (1 + writer % 4)
    for stroke in range(1 + writer % 4):
        rows = []
        for n in range(stroke * length, (stroke + 1) * length + sample % 2):
            x = 14 * n + 90 * sin(a * n + sway) + 40 * sin(b * n + 1) - 60 * stroke
            y = 300 + 170 * sin(c * n + stroke) + 90 * sin(d * n + 2 + sway)
            pressure = 500 + 200 * sin(a * n / 2) + 90 * sin(d * n + sway)
            row = [x, y, period * (n + pause * stroke), pressure]
            rows.append([round(value) for value in row[: 3 + pen]])
        strokes.append(rows)
    return {"channels": ["x", "y", "t", "pressure"][: 3 + pen], "strokes": strokes}


def sample_of(name, number, drift=0):
    """Features of the small profile, near those of the writing with this name."""
    mean, error = integers(name, 32, -700, 700), integers(f"{name} {number}", 32, -60, 60)
    return [m + e + drift * (-1) ** i for i, (m, e) in enumerate(zip(mean, error, strict=True))]


def writing(name, profile=SMALL, samples=None, strict=False):
    samples = samples or [sample_of(name, number) for number in range(4)]
    grid = second.fit(profile["intervals"], samples, strict)
    return {"name": name, **grid, "strict": strict, "samples": samples}


def enrolled(writings, random, k=1, passphrase=b"", profile=SMALL, **options):
    """Helper data for `KEY` and its notes, as the second implementation holds them."""
    helper, notes = second_helper.draft(profile, writings, k, CHEAP, **options)
    passwords = second_helper.passwords(helper, passphrase)
    return second_helper.lock(helper, KEY, passwords, random), notes


def stored(helper, notes, random, secret=DEVICE_SECRET, context=b""):
    return second_helper.store(helper, KEY, notes, secret, random, context)


def from_release1(name, comment):
    """One of release 1's files, and the inputs and values of its first case with this comment."""
    file = json.loads((FOLDER / "release1" / f"{name}.json").read_bytes())
    for group in file["testGroups"]:
        for case in group["tests"]:
            if comment in (case["comment"], f"{group['comment']}: {case['comment']}"):
                return file, group["input"] | case["input"], case["expected"]
    raise LookupError(comment)


class File:
    def __init__(self, header, inks=None, **profiles):
        self.data = {
            "algorithm": "biokey",
            "schema": "../schema.json",
            "version": verify.VERSION,
            "header": header,
            "numberOfTests": 0,
            "notes": {},
            "profiles": verify.plain(profiles),
            "inks": dict(inks or {}),
            "testGroups": [],
        }

    def group(self, kind, comment, tolerance=None, **given):
        """Start a group. Its cases share the inputs given here, unless they have their own."""
        group = {"type": kind, "comment": comment}
        group |= {} if tolerance is None else {"tolerance": tolerance}
        self.data["testGroups"].append(group | {"input": verify.plain(given), "tests": []})

    def valid(self, comment, flags="Normal", expect=None, record=None, **given):
        """Add a case with the values in `expect`, and those named in `record`: by default, all."""
        return self._add(comment, flags, {"result": "valid"}, expect, record, given)

    def invalid(self, comment, flags, stage, expect=None, **given):
        return self._add(comment, flags, {"result": "invalid", "stage": stage}, expect, "", given)

    def _add(self, comment, flags, result, expect, record, given):
        file, group = self.data, self.data["testGroups"][-1]
        file["numberOfTests"] += 1
        file["notes"] |= {flag: NOTES[flag] for flag in flags.split()}
        case = {"tcId": file["numberOfTests"], "comment": comment, "flags": flags.split()} | result
        case["input"] = verify.plain(given)
        made = {name: value for name, (_, value) in verify.run(file, group, case).values.items()}
        if "description" in made:
            made["description"] = [round(value, 4) + 0.0 for value in made["description"]]
        # Decoders may differ in all but their first guess.
        made |= {name: made[name][:1] for name in ("guesses", "answers") if name in made}
        made.pop("guessCount", None)
        names = made if record is None else record.split()
        case["expected"] = {name: made[name] for name in names if name in made}
        case["expected"] |= verify.plain(expect or {})
        stage, problem = verify.judge(file, group, case)
        if problem:
            raise SystemExit(f"{group['comment']}, {comment}: stage {stage}: {problem}")
        group["tests"].append(case)
        return case["expected"]

    def text(self):
        """Indented, with each list of numbers or plain words on one line."""
        text = json.dumps(self.data, indent=1)
        flat = r'\[(?:[-+.\de,\s\[\]]|"[A-Za-z]+")+\]'
        return re.sub(flat + r"(?=,?\n)", lambda found: "".join(found[0].split()), text) + "\n"
