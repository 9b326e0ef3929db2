"""The guard's protocol: a try from both sides, and the messages that carry it."""

from tests.vectors import second, second_guard, second_helper
from tests.vectors.second import frame, pack, table, unframe
from tests.vectors.second_guard import STANDING, ZERO, question, request
from vectors.generator.kit import (
    CHEAP,
    DEVICE_SECRET,
    KEY,
    OPENS,
    SMALL,
    SMALL_FILE,
    TRY,
    File,
    flip,
    noise,
    randomness,
    sample_of,
    stored,
    writing,
)

LOCATION = f"biokey-guard://guard.example:7443/{noise('certificate').hex()}"
OWNER_SECRET, VERSION, CHALLENGE = noise("owner"), noise("version", 16), noise("challenge", 16)
CODE = SMALL["code"]


class Enrollment:
    """Guarded helper data with the passphrase "1234", and its record."""

    def __init__(self, writings, k, random):
        draft, self.notes = second_helper.draft(SMALL, writings, k, CHEAP)
        self.helper = second_guard.guarded(draft, KEY, b"1234", LOCATION, OWNER_SECRET, random)
        self.link = second_helper.link_of(self.helper)
        self.fields = second_guard.record_fields(self.link, VERSION, KEY, CODE, self.helper)
        self.sealed = second_guard.seal_record(self.link, VERSION, self.fields, random)
        self.given = TRY | {"passphrase": "1234", "helper": stored(self.helper, self.notes, random)}
        self.given |= {"version": VERSION, "challenge": CHALLENGE, "sealed": self.sealed}


def build():
    file, random = File("The guard's protocol.", small=SMALL_FILE), randomness("guard")
    _one_writing(file, random)
    _several(file, random)
    _questions(file, random)
    _messages(file)
    return file


def _one_writing(file, random):
    made = Enrollment([writing("a")], 1, random)
    good = {"a": sample_of("a", 4)}
    file.group("GuardedUnlock", "One writing, mirrored", **made.given, features=good)
    file.valid("the owner", expect=OPENS | {"answerCount": 4})
    slipped = {"a": [good["a"][0] + 190, good["a"][1] - 190, *good["a"][2:]]}
    file.valid("a sample that needs correcting", "Edge", OPENS, features=slipped)
    file.invalid("another passphrase", "WrongSecret", "confirm", {"answerCount": 4}, passphrase="1")
    file.invalid("another writing", "WrongSecret", "confirm", features={"a": sample_of("b", 4)})
    file.invalid("an old version", "WrongSecret", "question", version=flip(VERSION))
    file.invalid("a bit of the record", "Tampering", "question", sealed=flip(made.sealed))
    other = made.fields | {"answer key": KEY}
    other = second_guard.seal_record(made.link, VERSION, other, random)
    file.invalid("a guard that answers wrongly", "Tampering", "confirm", sealed=other)

    fields = second_helper.body_fields(made.helper, KEY, made.notes, random)
    link, *boxes = unframe(fields["guard"], "")
    *start, _ = unframe(link, "")
    grid = frame(b"a", b"\0", *second_helper.grid_row(made.helper["writings"][0]))
    for comment, changes in [
        ("a grid beside the guard", {"writings": grid}),
        ("shared parity beside the guard", {"shared parity": b"\0"}),
        ("a flag of 2", {"guard": frame(frame(*start, b"\2"), *boxes)}),
        ("a box too few", {"guard": frame(link, boxes[0])}),
    ]:
        data = second_helper.seal(
            second_helper.body_of(fields | changes, KEY), DEVICE_SECRET, random
        )
        file.invalid(comment, "Malformed", "body", helper=data)

    even = writing("a")
    made = Enrollment([even | {"lengths": [n + 1 for n in even["lengths"]]}], 1, random)
    file.group("GuardedUnlock", "Odd lengths, so not mirrored", **made.given, features=good)
    file.valid("the owner", expect=OPENS)


def _several(file, random):
    good, wrong = {name: sample_of(name, 4) for name in "abc"}, sample_of("z", 4)
    opens = OPENS | {"answerCount": 8}
    made = Enrollment([writing(name) for name in "ab"], 2, random)
    two = {name: good[name] for name in "ab"}
    file.group("GuardedUnlock", "2 of 2", **made.given, features=two)
    file.valid("both: the last answer is filler", "Policy", opens)
    file.invalid("one is wrong", "Policy", "confirm", features=two | {"b": wrong})
    made = Enrollment([writing(name) for name in "abc"], 2, random)
    file.group("GuardedUnlock", "2 of 3", **made.given)
    file.valid("the last two", "Policy", opens, features={name: good[name] for name in "bc"})
    file.valid("all three, of which one is wrong", "Policy", opens, features=good | {"b": wrong})


def _questions(file, random):
    made = Enrollment([writing(name) for name in "abc"], 2, random)
    shrunk = {i: second.shrunk(CODE, sample_of(name, 4)) for i, name in enumerate("ab")}
    asked, tag = question(made.link, VERSION, shrunk), second_guard.passphrase_tag(made.link, b"")
    given = {"record": made.link["record"], "sealed": made.sealed, "passphraseTag": tag}
    file.group("GuardQuestion", "What a guard is asked about 2 of 3", **given, question=asked)
    file.valid("two samples", "Policy", {"answerCount": 8})
    file.invalid("another record's id", "WrongSecret", "question", record=ZERO)
    key, first, last = unframe(asked, "")
    for comment, fields in [
        ("another key", [flip(key), first, last]),
        ("no sample", [key]),
        ("one sample too few", [key, first]),
        ("one writing twice", [key, first, first]),
        ("indexes out of order", [key, last, first]),
        ("an index out of range", [key, first, b"\3" + last[1:]]),
        ("a component too few", [key, first, last[:-8]]),
        ("a value over 2^50", [key, first, last[:-8] + pack("q", [2**50 + 1])]),
    ]:
        file.invalid(comment, "Malformed", "question", question=frame(*fields))
    (lengths, offsets, parity), *rest = second.rows_of(made.fields["grids"], 3, "")
    for comment, changes in [
        ("a length of 0", {"grids": table([[bytes(2) + lengths[2:], offsets, parity], *rest])}),
        ("short parity", {"grids": table([[lengths, offsets, parity[1:]], *rest])}),
        ("needless shared parity", {"shared parity": b"\0"}),
        ("0 of 3", {"sizes": made.fields["sizes"][:2] + b"\0"}),
    ]:
        sealed = second_guard.seal_record(made.link, VERSION, made.fields | changes, random)
        file.invalid(f"a record with {comment}", "Malformed", "question", sealed=sealed)


def _messages(file):
    key, account = second_guard.owner_key(OWNER_SECRET), noise("account", 16)
    file.group("GuardRequest", "Requests")
    lift = request(key, "lift", account, CHALLENGE, [])
    file.valid("lift", expect={"operation": "lift", "fields": []}, request=lift)
    file.valid("invited, with no token", request=request(key, "invited", ZERO, ZERO, [b""]))
    file.valid("confirm", request=request(key, "confirm", account, ZERO, [CHALLENGE]))
    for comment, flags, data in [
        ("a bit of the signature", "Tampering", flip(lift)),
        ("another challenge", "Tampering", lift.replace(CHALLENGE, ZERO)),
        ("a byte left over", "Malformed", lift + b"\0"),
        ("an unknown operation", "Malformed", request(key, "open", account, ZERO, [])),
        ("a short account", "Malformed", request(key, "lift", account[1:], ZERO, [])),
        (
            "another protocol",
            "Malformed",
            request(key, "lift", account, ZERO, [], b"biokey-guard/2"),
        ),
    ]:
        file.invalid(comment, flags, "request", request=data)

    file.group("GuardAnswer", "Responses")
    waiting = STANDING.pack(CHALLENGE, 5, 10, 5, 29_999)
    expect = {"outcome": "limited", "standing": [5, 10, 5, 29_999]}
    file.valid("a wait", expect=expect, answer=frame(b"limited", waiting, b""))
    open_now = STANDING.pack(CHALLENGE, 10, 10, 0, 0)
    file.valid("a status of two records", answer=frame(b"done", open_now, frame(VERSION, b"")))
    file.valid("to a stranger", answer=frame(b"unknown", bytes(STANDING.size), b""))
    for comment, data in [
        ("an unknown outcome", frame(b"maybe", open_now, b"")),
        ("a short standing", frame(b"done", open_now[1:], b"")),
        ("a field that runs past the end", frame(b"done", open_now, frame(VERSION)[:-1])),
    ]:
        file.invalid(comment, "Malformed", "answer", answer=data)
