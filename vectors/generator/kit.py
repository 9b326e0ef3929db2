"""Files, groups and cases, and randomness that is the same on every machine."""

import hashlib
import json
import re
from contextlib import contextmanager
from itertools import count
from unittest import mock

from biokey.hashing.profile_file import dumps
from biokey.vectors import verify

NOTES = {
    "Normal": "An ordinary case.",
    "Rfc": "A known answer from an RFC.",
    "Float": "Computed in floating point: compare within the group's tolerance.",
    "Edge": "A value on, or just past, the edge of an interval or a range.",
    "Cap": "A parameter at, or just past, its limit. Refuse it before using it.",
    "Unicode": "Text whose normal form, letter case or white space matters.",
    "DecoderLimit": "The most that the decoder must correct, or the least that it must not.",
    "Miscorrection": "The decoder offers a wrong vector, which only the tag tells from the right.",
    "Policy": "Several writings, all or k of n.",
    "Damage": "Changed, with the checksum left as it was.",
    "Tampering": "Changed, with the checksum made right again.",
    "Malformed": "Input that breaks a rule of its format.",
    "WrongSecret": "Intact data, with the wrong device secret, passphrase or writing.",
    "Frozen": "Written by release 1. Every later release must open it.",
}
USE = {"label": "default", "length": 32, "message": b"biokey"}
KEY, DEVICE_SECRET = bytes(range(32)), bytes(range(32, 64))


def noise(seed, size=32):
    return hashlib.shake_256(seed.encode()).digest(size)


def integers(seed, size, low, high):
    """From `low` to `high`, both included. numpy's generators may change between releases."""
    data = noise(seed, 8 * size)
    return [low + int.from_bytes(data[8 * i : 8 * i + 8]) % (high - low + 1) for i in range(size)]


@contextmanager
def seeded(seed):
    """Make biokey's salts and keys repeatable."""
    calls = count()
    with mock.patch("secrets.token_bytes", lambda size: noise(f"{seed} {next(calls)}", size)):
        yield


def flip(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def checksummed(data):
    return data + hashlib.sha256(data).digest()


class File:
    def __init__(self, header, profiles=(), inks=None):
        self.data = {
            "algorithm": "biokey",
            "schema": "schema.json",
            "version": verify.VERSION,
            "header": header,
            "numberOfTests": 0,
            "notes": {},
            "profiles": {profile.name: dumps(profile).hex() for profile in profiles},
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
