"""Profile files, the min-max rule and the hash."""

from biokey.hashing.profile_file import dumps
from vectors.generator.kit import File
from vectors.generator.material import PAPERS, SOFT, TINY

TOP = 2**31 - 1


def build():
    file = File("Profile files, interval matrices and hashes. All exact.", [*PAPERS, TINY])
    _profiles(file)

    file.group("Intervals", "The min-max rule", profile=TINY.name, strict=False)
    usual = [[9, 3000, 400, 31], [9, 3010, 410, 33], [9, 3005, 405, 32]]
    file.valid("a constant feature, and margins that round", samples=usual)
    file.valid("strict", samples=usual, strict=True)
    file.valid("clamped at 0", "Edge", samples=[[0, 1, 2, 3], [5, 6, 7, 8], [1, 1, 2, 3]])
    file.valid(
        "clamped at the top", "Edge", samples=[[TOP - 1] * 4, [TOP - 9] * 4, [0, *[TOP - 2] * 3]]
    )

    file.group("Hash", "Interval edges", lengths=[7] * 4, offsets=[3] * 4)
    for comment, features, vector in [
        ("either side of two edges", [2, 3, 9, 10], [-1, 0, 0, 1]),
        ("negative features round down", [-12, -11, -5, -4], [-3, -2, -2, -1]),
    ]:
        file.valid(comment, "Edge", {"vector": vector}, features=features)
    for comment, length, offset, features, vector in [
        ("length 1", 1, 0, [0, -1, TOP - 1], [0, -1, TOP - 1]),
        ("the greatest length", TOP, TOP - 1, [TOP - 1, -1, -2], [0, -1, -2]),
    ]:
        grid = {"lengths": [length] * 3, "offsets": [offset] * 3}
        file.valid(comment, "Edge Cap", {"vector": vector}, features=features, **grid)
    return file


def _profiles(file):
    file.group("Profile", "Profile files")
    data = dumps(SOFT)
    file.valid("the soft code", file=data)
    file.valid("the whole-component code", file=dumps(TINY))
    file.invalid("a byte left over", "Malformed", "profile", file=data + b"\0")
    file.invalid("a byte short", "Malformed", "profile", file=data[:-1])
    for comment, old, new in [
        ("a later version", b"profile 1", b"profile 2"),
        ("white space", b'"name":', b'"name": '),
        ("an unknown kind", b"min-max", b"max-min"),
        ("an unknown member", b'"spare":1', b'"spare":1,"more":1'),
        ("big-endian data", b'"<i8"', b'">i8"'),
        ("an array of 2^60 entries", b"[50]", b"[%d]" % 2**60),
        ("a shrink of 65", b'"shrink":56', b'"shrink":65'),
        ("one sample", b'"min_samples":3', b'"min_samples":1'),
        ("17 syndromes", b'"symbols":2', b'"symbols":16'),
        ("as many parity bits as components", b'"symbols":2', b'"symbols":3'),
    ]:
        assert old in data
        file.invalid(comment, "Malformed", "profile", file=data.replace(old, new, 1))
