"""Helper data of format 2, whole and with each field changed, and the keys on curves."""

import struct

from tests.vectors import second_helper
from tests.vectors.second import box, checksummed, frame, pack, sha256, table, unframe
from tests.vectors.second_cases import CURVES
from tests.vectors.second_helper import body_fields, body_of, seal
from vectors.generator.kit import (
    DEVICE_SECRET,
    KEY,
    OPENS,
    SMALL_FILE,
    TRY,
    USE,
    File,
    enrolled,
    flip,
    from_release1,
    noise,
    randomness,
    sample_of,
    stored,
    writing,
)


def build():
    release1, given, _ = from_release1("tampering", "The envelope: unchanged")
    tiny = release1["profiles"]["tiny"]
    file = File("Helper data of format 2.", small=SMALL_FILE, tiny=tiny)
    random = randomness("helper")
    _enrolling(file)
    _envelope(file, random)
    _around_format_1(file, given, random)
    _body(file, random)
    _notes(file, random)
    return file


def _enrolling(file):
    three = [writing("signature"), writing("w\u00f6rd", strict=True), writing("x" * 64)]
    salts = {name: noise(name) for name in ("salt", "notesSalt", "sealSalt")}
    given = {"profile": "small", "key": KEY, "require": 1, "bits": [31.5, 0], **TRY, **salts}
    given |= {"memory": 8, "iterations": 1, "lanes": 1}
    file.group("Enroll", "One writing", **given, writings=three[:1])
    file.valid("sealed")
    file.valid("no device secret", deviceSecret=None)
    file.valid("a context", context=b"users/42")
    file.valid("the default cost", memory=65536, iterations=3, lanes=4)
    file.valid("claims round down, and stop at 128 bits", "Cap", bits=[12.39, 500], passphrase="x")
    file.valid("NFKD", "Unicode", passphrase="\ufb01 \u00c5 \u2460 \ud55c \U0001f58a")
    file.group("Enroll", "Three writings, of which one is strict", **given, writings=three)
    for require in (1, 2, 3):
        file.valid(f"{require} of 3", "Policy", require=require)


def _envelope(file, random):
    helper, notes = enrolled([writing("a")], random, bits=(31.5, 0))
    sealed = stored(helper, notes, random, context=b"users/42")
    given = TRY | USE | {"features": {"a": sample_of("a", 4)}, "context": b"users/42"}
    file.group("Unlock", "The envelope", **given, helper=sealed)
    file.valid("unchanged", expect=OPENS | {"bits": [31.5, 0]})
    for comment, context in [("another context", b"users/43"), ("no context", b"")]:
        file.invalid(comment, "WrongSecret", "context", context=context)
    for comment, secret in [("another", KEY), ("no", None)]:
        file.invalid(
            f"{comment} device secret", "WrongSecret", "device-secret", deviceSecret=secret
        )
    zeros = {"deviceSecret": bytes(32), "context": b""}
    under_zeros = stored(helper, notes, random, bytes(32))
    file.valid("a device secret of zeros", "Edge", OPENS, "", helper=under_zeros, **zeros)
    file.invalid("a passphrase", "WrongSecret", "confirm", passphrase=" ")
    file.invalid("another writing", "WrongSecret", "confirm", features={"a": sample_of("b", 4)})

    content = sealed[:-32]
    for field, at, stage in [
        ("magic", 0, "envelope"),
        ("version, which makes it 3", 13, "envelope"),
        ("flag", 14, "device-secret"),
        ("salt", 15, "device-secret"),
        ("identifier", 62, "device-secret"),
        ("ciphertext", 63, "seal"),
        ("box's tag", -1, "seal"),
    ]:
        changed = checksummed(flip(content, at))
        file.invalid(f"a bit of the {field}", "Tampering", stage, helper=changed)
    body = body_of(body_fields(helper, KEY, notes, random), KEY)
    version_1 = checksummed(content[:13] + b"\1" + content[14:])
    for comment, flags, stage, data in [
        ("a bit of the ciphertext", "Damage", "envelope", flip(sealed, 63)),
        ("a byte short", "Damage", "envelope", sealed[:-1]),
        ("version 1", "Tampering", "device-secret", version_1),
        ("flag 2", "Tampering", "envelope", checksummed(content[:14] + b"\2" + content[15:])),
        ("110 bytes", "Tampering Edge", "envelope", checksummed(content[:78])),
        ("111 bytes", "Tampering Edge", "seal", checksummed(content[:79])),
        ("unsealed in place of sealed", "Tampering", "device-secret", seal(body, None, random)),
        ("a body of version 3", "Malformed", "body", seal(body, DEVICE_SECRET, random, version=3)),
        ("called version 1", "Malformed", "body", seal(body, DEVICE_SECRET, random, version=1)),
    ]:
        file.invalid(comment, flags, stage, helper=data)


def _around_format_1(file, given, random):
    old = bytes.fromhex(given["helper"])
    body = second_helper.unseal(old, DEVICE_SECRET)[33:]
    file.group("Unlock", "A body of version 1", **given | {"context": b"users/42"})
    file.invalid("format 1 has no context", "Format1 WrongSecret", "context")
    moved = {"helper": seal(body, KEY, random, b"users/42", version=1), "deviceSecret": KEY}
    file.valid("under a new device secret and a context", "Format1", OPENS, "bits", **moved)
    file.invalid("that, with no context", "Format1 WrongSecret", "context", context=b"", **moved)


def _body(file, random):
    """With no seal, nothing but the body's own checks and the tag stands in the way."""
    helper, notes = enrolled([writing("a"), writing("b")], random)
    fields = body_fields(helper, KEY, notes, random)
    tag, cells = body_of(fields, KEY)[-32:], unframe(fields["writings"], "")
    given = TRY | USE | {"deviceSecret": None, "features": {"a": sample_of("a", 4)}}
    file.group("Unlock", "The body, not sealed: 1 of 2 writings", **given)

    def changed(changes, tag=tag):
        return seal(frame(*(fields | changes).values()) + tag, None, random)

    def second_writing(**changes):
        row = dict(zip(["name", "strict", "lengths", "offsets", "parity"], cells[5:], strict=True))
        return {"writings": table([cells[:5], (row | changes).values()])}

    def settings(*numbers):
        return {"settings": struct.pack(">IBBB", *numbers)}

    file.valid("unchanged", "Normal", OPENS, "", helper=changed({}))
    file.invalid("a bit of the tag", "Tampering", "confirm", helper=changed({}, flip(tag)))
    # Writing b and its wrap are not used in these unlocks, and are bound all the same.
    bound = {f"a bit of the {n}": {n: flip(fields[n])} for n in ("salt", "wraps", "notes box")}
    for name, cell in zip(
        ["name", "strict", "lengths", "offsets", "parity"], cells[5:], strict=True
    ):
        bound[f"a bit of b's {name}"] = second_writing(**{name: flip(cell)})
    bound["2 iterations"] = settings(8, 2, 1, 1)
    bound["a wrap label"] = {"wrap label": bytes(32)}
    bound["the wraps swapped"] = {"wraps": frame(*reversed(helper["wraps"]))}
    for comment, changes in bound.items():
        file.invalid(comment, "Tampering", "confirm", helper=changed(changes))

    for comment, changes in {
        "a bit of the profile's digest": {"profile digest": flip(fields["profile digest"])},
        "a path as the profile": {"profile name": b"./small"},
        "a channel that the profile has no variant for": {"channels": frame(b"pressure")},
        "an offset too few": second_writing(offsets=cells[8][4:]),
        "a component too few": second_writing(lengths=cells[7][4:], offsets=cells[8][4:]),
        "short parity": second_writing(parity=b"\0"),
        "needless shared parity": {"shared parity": b"\0"},
        "the greatest cost, which is not paid": settings(2**21, 2, 1, 1) | {"profile name": b"?"},
    }.items():
        file.invalid(comment, "Malformed", "profile", helper=changed(changes))

    six = table([bytes([letter]), b"\0", pack("i", [9]), bytes(4), b""] for letter in b"abcdef")
    for comment, changes in {
        "7 KiB": settings(7, 1, 1, 1),
        "2 GiB and 1 KiB": settings(2**21 + 1, 1, 1, 1),
        "just over 4 GiB in all": settings(2**18 + 1, 16, 1, 1),
        "17 iterations": settings(8, 17, 1, 1),
        "17 lanes": settings(136, 1, 17, 1),
        "0 of 2": settings(8, 1, 1, 0) | {"wraps": frame(bytes(32))},
        "3 of 2": settings(8, 1, 1, 3) | {"wraps": b""},
        "6 writings": {"writings": six, "wraps": frame(*[bytes(32)] * 6)},
        "5 channels": {"channels": frame(*[b"c"] * 5)},
        "0 components": second_writing(lengths=b"", offsets=b""),
        "1,025 components": second_writing(lengths=pack("i", [1] * 1025)),
        "a length of 0": second_writing(lengths=bytes(4) + cells[7][4:]),
        "a length of 2^31": second_writing(lengths=pack("I", [2**31]) + cells[7][4:]),
        "256 bytes of parity": second_writing(parity=bytes(256)),
        "a name of 65 bytes": second_writing(name=b"b" * 65),
    }.items():
        file.invalid(comment, "Cap", "body", helper=changed(changes))
    for comment, changes in {
        "one name twice": second_writing(name=b"a"),
        "an escape in a name": second_writing(name=b"\x1b"),
        "a name that is not UTF-8": {"profile name": b"\xff"},
        "a strict flag of 2": second_writing(strict=b"\2"),
        "offsets that end within one": second_writing(offsets=cells[8][1:]),
        "a table that ends within a row": {"writings": frame(*cells[:-1])},
        "long settings": {"settings": fields["settings"] + b"\0"},
        "a short salt": {"salt": bytes(31)},
        "a short wrap label": {"wrap label": bytes(31)},
        "a wrap too few": {"wraps": frame(helper["wraps"][0])},
        "a guard that is no link": {"guard": frame(b"", b"", b"")},
        "a field too many": {"more": b""},
    }.items():
        file.invalid(comment, "Malformed", "body", helper=changed(changes))


def _notes(file, random):
    writings = [writing(name) for name in "abc"]
    features = {name: sample_of(name, 4) for name in "abc"}
    file.group("Unlock", "The notes of three writings", **TRY, **USE, features=features)

    def claims(comment, bits, k=2, hands=(100, 205, 400), **changes):
        helper, notes = enrolled(writings, random, k, bits=(0, 60))
        notes["hands"] = [h | {"claim": c} for h, c in zip(notes["hands"], hands, strict=True)]
        data = stored(helper, notes | changes, random)
        file.valid(comment, "Policy", OPENS | {"bits": bits}, "", helper=data)

    claims("1 of 3 claims the weakest writing", [10, 60], k=1)
    claims("2 of 3 claims the weakest pair", [30.5, 60])
    claims("3 of 3 pays for the shared parity", [62.5, 60], k=3)
    claims("but not below 0", [0, 60], k=3, hands=(10, 10, 10))
    claims("a ceiling", [12, 60], ceiling=120)
    claims("nothing claims over 128 bits", [128, 128], 2, [1280] * 3, ceiling=9999, passphrase=9999)
    own, other = map(second_helper.secret_id, (DEVICE_SECRET, KEY))
    claims("old copies under this device secret", [20, 0], old=(own, 200, 0))
    claims("old copies under another", [30.5, 60], old=(other, 200, 0))

    helper, notes = enrolled(writings, random, 2)
    fields, plain = body_fields(helper, KEY, notes, random), second_helper.notes_fields(notes)
    cells = unframe(plain["hands"], "")
    for comment, key, changes in [
        ("notes under another key", sha256(KEY), {}),
        ("a hand too few", KEY, {"hands": frame(*cells[2:])}),
        ("a short center", KEY, {"hands": frame(cells[0][4:], *cells[1:])}),
        ("short claims", KEY, {"claims": bytes(2)}),
        ("a field too many", KEY, {"more": b""}),
    ]:
        boxed = box(key, "helper-notes", frame(*(plain | changes).values()), b"", random)
        data = seal(body_of(fields | {"notes box": boxed}, KEY), DEVICE_SECRET, random)
        file.invalid(comment, "Malformed", "notes", helper=data)


def build_keys():
    file = File("Keys on P-256 and secp256k1.")
    for name, curve in CURVES.items():
        file.group("CurveKey", f"{name}, from a key and a label", curve=name, key=KEY)
        file.valid("the default label", label="default")
        file.valid("an empty label", "Edge", label="")
        composed = file.valid("a label in NFC", "Unicode", label="caf\u00e9")
        file.valid("the same label in NFD", "Unicode", composed, label="cafe\u0301")
        file.group("CurveKey", f"{name}, from the derived bytes", curve=name)
        last = curve.group_order - 1
        for comment, seed, scalar in [
            ("0 gives the least scalar", 0, 1),
            ("the order less 2 gives the greatest", last - 1, last),
            ("the order less 1 gives the least again", last, 1),
        ]:
            file.valid(comment, "Edge", {"scalar": scalar.to_bytes(32)}, seed=seed.to_bytes(64))
        file.valid("all 64 bytes count", "Edge", seed=b"\xff" * 64)
    return file
