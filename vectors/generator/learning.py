"""Steps of learning, repeats, and helper data of format 1 becoming format 2."""

from tests.vectors import second, second_helper
from vectors.generator.kit import (
    KEY,
    SMALL,
    SMALL_FILE,
    TRY,
    File,
    enrolled,
    from_release1,
    randomness,
    sample_of,
    stored,
    writing,
)

NEW = {"key": KEY, "keyAfter": KEY, "repeated": False}
REPEAT = NEW | {"repeated": True}


def build():
    frozen, owner, opened = from_release1("frozen", "from ink")
    decoding, two_of_three, _ = from_release1("decoding", "soft: 2 of 3: w0 and w2")
    inks = {"owner": frozen["inks"]["owner"]}
    file = File("Learning.", inks, small=SMALL_FILE, soft=decoding["profiles"]["soft"])
    random = randomness("learning")
    _steps(file, random)
    _repeats(file, random)
    _several(file, random)

    file.group("Learn", "From format 1", 1, **TRY)
    _, by_features, _ = from_release1("frozen", "from features")
    same = NEW | {"key": opened["key"], "keyAfter": opened["key"], "counts": [7]}
    given = {name: by_features[name] for name in ("helper", "features")}
    migrated = file.valid("release 1's default settings", "Format1 Float", same, **given)
    kept = same | {name: migrated[name] for name in ("ceiling", "wrapLabel", "wraps", "radii")}
    file.valid("from ink", "Format1 Float", kept, "", helper=owner["helper"], inks=owner["inks"])
    given = {name: two_of_three[name] for name in ("helper", "features")}
    unseen = NEW | {"counts": [7, 6, 7]}
    file.valid("2 of 3: the third has no center yet", "Format1 Policy", unseen, **given)
    return file


def _steps(file, random):
    helper, notes = enrolled([writing("a")], random)
    file.group("Learn", "A hand that drifts: each case starts where the last ended", 1, **TRY)
    for step in range(1, 7):
        sample, data = sample_of("a", 3 + step, drift=25 * step), stored(helper, notes, random)
        expect = NEW | {"counts": [4 + step], "wraps": helper["wraps"]}
        file.valid(f"step {step}", "Float", expect, helper=data, features={"a": sample})
        second_helper.learn(helper, notes, SMALL, {0: helper["writings"][0]["vector"]}, {0: sample})
    other = {"a": sample_of("b", 4)}
    file.invalid("a miss teaches nothing", "WrongSecret", "confirm", helper=data, features=other)

    file.group("Learn", "A grid that has learned for long", 1, **TRY)
    for comment, count, drift, moves in [
        ("the last count at which it always moves", 19, 0, True),
        ("the first at which it rests", 20, 0, False),
        ("the longest memory", 500, 0, False),
        ("the center has drifted in every component", 500, [45] * 32, True),
        ("the center has drifted far in one", 500, [145] + [0] * 31, True),
    ]:
        helper, notes = enrolled([writing("a")], random)
        (hand,), offsets = notes["hands"], helper["writings"][0]["offsets"]
        center = [c + d for c, d in zip(hand["center"], drift or [0] * 32, strict=True)]
        hand |= {"count": count, "center": center}
        given = {"helper": stored(helper, notes, random), "features": {"a": sample_of("a", 4)}}
        made = file.valid(comment, "Float Edge", NEW, **given)
        assert (made["movedOffsets"] != offsets) == moves, comment


def _repeats(file, random):
    helper, notes = enrolled([writing("a")], random)
    first, offsets = sample_of("a", 0), helper["writings"][0]["offsets"]
    file.group("Learn", "Repeats", 1, **TRY, helper=stored(helper, notes, random))
    unchanged = REPEAT | {"movedOffsets": offsets, "counts": [4]}
    for comment, changes, expect in [
        ("an enrolled sample", [0] * 32, unchanged),
        ("one that differs only past the 16th feature", [0] * 16 + [30] * 16, unchanged),
        ("a mean square of 4", [4] * 32, unchanged),
        ("just over 4", [6] + [4] * 31, NEW),
    ]:
        sample = [f + change for f, change in zip(first, changes, strict=True)]
        file.valid(comment, "Float Edge", expect, features={"a": sample})

    notes["seen"] += [n.to_bytes(16) for n in range(2000 - len(notes["seen"]))]
    sample = sample_of("a", 4)
    kept = notes["seen"][:500] + notes["seen"][501:] + [second_helper.sketch(sample)]
    given = {"helper": stored(helper, notes, random), "features": {"a": sample}}
    expect = NEW | {"seenHash": second.sha256(b"".join(kept))}
    file.valid("the 2,001st sketch drops the 501st", "Float Cap", expect, **given)


def _several(file, random):
    writings = [writing("a"), writing("b", strict=True), writing("c")]
    helper = stored(*enrolled(writings, random, 2, b"pin"), random, context=b"users/42")
    given = TRY | {"passphrase": "pin", "context": b"users/42", "helper": helper}
    file.group("Learn", "2 of 3, with a passphrase and a context", 1, **given)
    a, c, wrong = sample_of("a", 4), sample_of("c", 4), sample_of("z", 4)
    two = NEW | {"counts": [5, 4, 5]}
    file.valid("only those that matched move", "Float Policy", two, features={"a": a, "c": c})
    three = {"a": a, "b": wrong, "c": c}
    file.valid("one that was not needed is remembered", "Float Policy", two, features=three)
    repeat, neither = {"a": a, "c": sample_of("c", 0)}, REPEAT | {"counts": [4, 4, 4]}
    file.valid("if one is a repeat, neither teaches", "Float Policy", neither, features=repeat)
