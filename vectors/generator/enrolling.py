"""Whole paths from features to a signature, and passphrases."""

from biokey import Stretch
from biokey.extractor.primitives import sha256
from vectors.generator.kit import DEVICE_SECRET, KEY, USE, File, noise
from vectors.generator.material import (
    DEFAULT,
    PAPERS,
    SOFT,
    TINY,
    Grid,
    features_of,
    locked,
    on_grids,
    stored,
)

OPENS = {"key": KEY}
ENROLL = {
    "key": KEY,
    "salt": noise("salt"),
    "sealSalt": noise("seal salt"),
    "deviceSecret": DEVICE_SECRET,
    "passphrase": "",
    "require": 1,
    "bits": [31.5, 0],
    "memory": 8,
    "iterations": 1,
    "lanes": 1,
}
UNLOCK = {"deviceSecret": DEVICE_SECRET, "passphrase": "", **USE}


def build():
    file = File("Enrolling and unlocking, with every value on the way.", [*PAPERS, TINY, SOFT])
    for profile in [DEFAULT, *PAPERS]:
        _whole_path(file, profile)
    _options(file)
    _passphrases(file)
    return file


def _writing(name, matrix, vector):
    return {"name": name, "lengths": matrix.lengths, "offsets": matrix.offsets, "vector": vector}


def _whole_path(file, profile):
    name, rows = profile.name, features_of(profile, 1, range(1, 5))
    file.group("Intervals", f"{name}: four samples' features", profile=name, strict=False)
    file.valid("their interval matrix", samples=rows)

    fit = profile.intervals.fit(rows)
    helper = locked(profile, {"signature": fit})
    data = stored(helper)
    file.group("Enroll", f"{name}: that matrix, locked and sealed", **ENROLL, profile=name)
    salts = {"salt": helper.salt, "sealSalt": data[15:47]}
    same = {"helperHash": sha256(data)}
    file.valid("its helper data", expect=same, writings=[_writing("signature", *fit)], **salts)

    file.group("Unlock", f"{name}: that helper data", **UNLOCK, helper=data)
    (sample,) = features_of(profile, 1, [0])
    record = "bits symmetric x25519Public ed25519Public signature"
    file.valid("a new sample", expect=OPENS, record=record, features={"signature": sample})
    # Two whole intervals away, so that no profile's code can reach it.
    far = sample + 2 * fit[0].lengths
    file.invalid("a distant sample", "WrongSecret", "confirm", features={"signature": far})


def _options(file):
    grids = [Grid(SOFT, n) for n in range(3)]
    names = ("signature", "w\u00f6rd", "x" * 64)
    three = [_writing(name, g.matrix, g.vector) for name, g in zip(names, grids, strict=True)]
    file.group("Enroll", "Options", **ENROLL, profile=SOFT.name, writings=three[:1])
    file.valid("no device secret", deviceSecret=None)
    file.valid("the default cost", memory=65536, iterations=3, lanes=4)
    file.valid("the most iterations and lanes", "Cap", memory=128, iterations=16, lanes=16)
    file.valid("claims round down, and stop at 128 bits", "Cap", bits=[12.39, 500], passphrase="x")
    file.valid("NFKD", "Unicode", passphrase="\ufb01 \u00c5 \u2460 \ud55c \U0001f58a")
    file.invalid("17 lanes", "Cap", "cost", memory=136, lanes=17)
    file.invalid(
        "a passphrase that NFKD takes to 1,026 bytes", "Cap", "text", passphrase="\u00e9" * 342
    )
    file.group("Enroll", "Three writings", **ENROLL, profile=SOFT.name, writings=three)
    for require in (1, 2, 3):
        file.valid(f"{require} of 3", "Policy", require=require)


def _passphrases(file):
    grid = Grid(TINY, 0)
    given = UNLOCK | {"features": {"signature": grid.sample()}}

    def group(comment, passphrase, **options):
        helper = on_grids(TINY, {"signature": grid}, passphrase=passphrase, **options)
        file.group("Unlock", comment, **given, helper=stored(helper))

    def opens(comment, passphrase, flags="Unicode"):
        file.valid(comment, flags, OPENS, "", passphrase=passphrase)

    group("A passphrase", "\u00c5ngstr\u00f6m \ufb01 1")
    opens("as it was enrolled", "\u00c5ngstr\u00f6m \ufb01 1")
    opens("decomposed", "A\u030angstro\u0308m fi 1")
    opens("the angstrom sign, a no-break space, a wide digit", "\u212bngstr\u00f6m\u00a0fi \uff11")
    for comment, passphrase in [
        ("none", ""),
        ("lower case", "\u00e5ngstr\u00f6m fi 1"),
        ("without accents", "Angstrom fi 1"),
        ("a trailing space", "\u00c5ngstr\u00f6m fi 1 "),
        ("a trailing NUL", "\u00c5ngstr\u00f6m fi 1\0"),
    ]:
        file.invalid(comment, "Unicode WrongSecret", "confirm", passphrase=passphrase)
    file.invalid("a lone surrogate", "Unicode", "text", passphrase="\udc80")
    group("No passphrase, at a cost with unequal numbers", "", stretch=Stretch(40, 3, 2))
    opens("none", "", "Normal")
    file.invalid("one is given", "WrongSecret", "confirm", passphrase=" ")
    group("The longest passphrase", "x" * 1024)
    opens("1,024 bytes", "x" * 1024, "Cap")
    file.invalid("its last byte differs", "Cap", "confirm", passphrase="x" * 1023 + "y")
    file.invalid("one byte more is not cut off", "Cap", "text", passphrase="x" * 1025)
