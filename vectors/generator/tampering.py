"""Helper data with each field changed, and each parameter past its limit."""

import struct

from vectors.generator.enrolling import OPENS, UNLOCK
from vectors.generator.kit import File, checksummed, flip
from vectors.generator.material import EXACT, SOFT, TINY, Grid, on_grids, stored


def build():
    file = File("Damaged, altered and malformed helper data.", [TINY, EXACT, SOFT])
    grids = {"a": Grid(TINY, 0), "b": Grid(TINY, 1)}
    helper = on_grids(TINY, grids, 1)
    given = UNLOCK | {"features": {"a": grids["a"].sample()}}
    file.group("Unlock", "The envelope", **given, helper=stored(helper))
    _envelope(file, stored(helper), stored(helper, None))
    # With no seal, nothing but the body's own checks and the tag stands in the way.
    given["deviceSecret"] = None
    file.group("Unlock", "The body, not sealed: 1 of 2 writings", **given)
    _body(file, _fields(helper))

    grids = {"a": Grid(SOFT, 0), "b": Grid(SOFT, 1)}
    given["features"] = {name: grid.sample() for name, grid in grids.items()}
    file.group("Unlock", "The body, not sealed: 2 of 2 writings", **given)
    fields = _fields(on_grids(SOFT, grids))
    file.valid("unchanged", "Normal", OPENS, "", helper=_joined(fields))
    for name in ("a parity", "shared parity"):
        changed = _joined(fields | {name: flip(fields[name], -1)})
        file.invalid(f"a bit of the {name}", "Tampering", "confirm", helper=changed)
    none = _joined(fields | {"shared parity": b"\0"})
    file.invalid("no shared parity", "Malformed", "profile", helper=none)
    return file


def _envelope(file, sealed, unsealed):
    file.valid("unchanged", "Normal", OPENS, "")
    content = sealed[:-32]
    for field, at, stage in [
        ("magic", 0, "envelope"),
        ("version", 13, "envelope"),
        ("flag", 14, "device-secret"),
        ("seal's salt", 15, "device-secret"),
        ("identifier", 62, "device-secret"),
        ("ciphertext", 63, "seal"),
        ("seal's tag", len(content) - 1, "seal"),
    ]:
        file.invalid(f"a bit of the {field}", "Damage", "envelope", helper=flip(sealed, at))
        file.invalid(
            f"a bit of the {field}", "Tampering", stage, helper=checksummed(flip(content, at))
        )
    for comment, flags, stage, data in [
        ("a bit of the checksum", "Damage", "envelope", flip(sealed, -1)),
        ("empty", "Damage", "envelope", b""),
        ("a byte short", "Damage", "envelope", sealed[:-1]),
        ("a byte more", "Damage", "envelope", sealed + b"\0"),
        ("the magic alone", "Tampering", "envelope", checksummed(content[:13])),
        ("version 2", "Tampering", "envelope", checksummed(content[:13] + b"\2" + content[14:])),
        ("flag 2", "Tampering", "envelope", checksummed(content[:14] + b"\2" + content[15:])),
        ("110 bytes", "Tampering Edge", "envelope", checksummed(content[:78])),
        ("111 bytes", "Tampering Edge", "seal", checksummed(content[:79])),
        ("unsealed data in place of sealed", "Tampering", "device-secret", unsealed),
    ]:
        file.invalid(comment, flags, stage, helper=data)
    for comment, secret in [("another", bytes(32)), ("a short", bytes(31)), ("no", None)]:
        file.invalid(
            f"{comment} device secret", "WrongSecret", "device-secret", deviceSecret=secret
        )


def _counted(data):
    return bytes([len(data)]) + data


def _u32(*values):
    return struct.pack(f">{len(values)}I", *values)


def _fields(helper):
    fields = {
        "salt": helper.salt,
        "profile name": _counted(helper.profile_name.encode()),
        "profile digest": helper.profile_digest,
        "memory": _u32(8),
        "iterations": b"\1",
        "lanes": b"\1",
        "k": bytes([helper.require]),
        "n": b"\2",
        "N": len(helper.writings[0].lengths).to_bytes(2),
    }
    for w in helper.writings:
        fields[f"{w.name} name"] = _counted(w.name.encode())
        fields[f"{w.name} lengths"] = _u32(*w.lengths)
        fields[f"{w.name} offsets"] = _u32(*w.offsets)
        fields[f"{w.name} parity"] = _counted(w.parity)
    fields["shared parity"] = _counted(helper.shared_parity)
    fields |= {f"wrap {i}": wrap for i, wrap in enumerate(helper.wraps)}
    return fields | {"claim": helper.claim, "tag": helper.tag}


def _joined(fields):
    return stored(b"".join(fields.values()), None)


def _body(file, fields):
    file.valid("unchanged", "Normal", OPENS, "", helper=_joined(fields))
    # Writing b is not used in these unlocks, and is bound all the same.
    bound = "salt, memory, a lengths, a offsets, a parity, b name, b lengths, b offsets, b parity"
    stages = dict.fromkeys([*bound.split(", "), "wrap 0", "wrap 1", "claim", "tag"], "confirm")
    for name, stage in (stages | {"profile name": "profile", "profile digest": "profile"}).items():
        changed = _joined(fields | {name: flip(fields[name], -1)})
        file.invalid(f"a bit of the field '{name}'", "Tampering", stage, helper=changed)

    def case(comment, flags, stage, changes):
        file.invalid(comment, flags, stage, helper=_joined(fields | changes))

    case("2 iterations", "Tampering", "confirm", {"iterations": b"\2"})
    case("2 lanes", "Tampering", "confirm", {"lanes": b"\2", "memory": _u32(16)})
    case(
        "the wraps swapped",
        "Tampering",
        "confirm",
        {"wrap 0": fields["wrap 1"], "wrap 1": fields["wrap 0"]},
    )
    other = {"profile name": _counted(b"exact"), "profile digest": EXACT.digest}
    case("another profile, with its digest", "Tampering", "profile", other)
    case("a path as the profile", "Tampering", "profile", {"profile name": _counted(b"./tiny")})
    case("short parity", "Malformed", "profile", {"b parity": _counted(bytes(7))})
    case("needless shared parity", "Malformed", "profile", {"shared parity": b"\1\0"})
    cut = {name: fields[name][:12] for name in fields if name.endswith(("lengths", "offsets"))}
    case("a component too few", "Malformed", "profile", cut | {"N": b"\0\3"})
    # The greatest cost is accepted without being paid: the next stage refuses.
    greatest = {"memory": _u32(2**21), "iterations": b"\2", "profile name": b"\1?"}
    case("the greatest cost, and an unknown profile", "Cap", "profile", greatest)
    nothing = dict.fromkeys(cut, b"")
    for comment, changes in {
        "7 KiB": {"memory": _u32(7)},
        "under 8 KiB a lane": {"memory": _u32(15), "lanes": b"\2"},
        "2 GiB and 1 KiB": {"memory": _u32(2**21 + 1)},
        "4 TiB": {"memory": _u32(2**32 - 1)},
        "just over 4 GiB in all": {"memory": _u32(2**18 + 1), "iterations": b"\x10"},
        "0 iterations": {"iterations": b"\0"},
        "17 iterations": {"iterations": b"\x11"},
        "0 lanes": {"lanes": b"\0"},
        "17 lanes": {"lanes": b"\x11", "memory": _u32(136)},
        "0 of 2": {"k": b"\0", "wrap 1": b""},
        "3 of 2": {"k": b"\3", "wrap 0": b"", "wrap 1": b""},
        "6 writings": {
            "n": b"\6",
            "b parity": fields["b parity"] + b"".join(_writing(fields, c) for c in b"cdef"),
            "wrap 1": bytes(5 * 32),
        },
        "0 components": nothing | {"N": b"\0\0"},
        "65,535 components": {"N": b"\xff\xff"},
        "a length of 0": {"b lengths": _u32(0, 9, 9, 9), "b offsets": bytes(16)},
        "a length of 2^31": {"b lengths": _u32(*[2**31] * 4)},
        "an offset equal to its length": {"b offsets": fields["b lengths"]},
        "a name of 65 bytes": {"b name": _counted(b"b" * 65)},
    }.items():
        case(comment, "Cap", "body", changes)
    for comment, changes in {
        "an empty name": {"b name": b"\0"},
        "one name twice": {"b name": fields["a name"]},
        "an escape in a name": {"b name": _counted(b"\x1b")},
        "U+0085 in a name": {"b name": _counted(b"\xc2\x85")},
        "a name that is not UTF-8": {"profile name": _counted(b"\xff")},
        "a byte short": {"tag": fields["tag"][:-1]},
        "a byte left over": {"tag": fields["tag"] + b"\0"},
        "2 of 2, with both wraps": {"k": b"\2"},
        "no body": dict.fromkeys(fields, b""),
    }.items():
        case(comment, "Malformed", "body", changes)


def _writing(fields, letter):
    return bytes([1, letter]) + fields["b lengths"] + fields["b offsets"] + fields["b parity"]
