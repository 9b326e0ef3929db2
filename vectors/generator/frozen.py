"""One helper and one keystore with default settings, which every later release must open."""

import biokey
from biokey.ink.synthetic import SyntheticWriter
from vectors.generator.enrolling import UNLOCK
from vectors.generator.keystores import create
from vectors.generator.kit import DEVICE_SECRET, File, seeded
from vectors.generator.material import DEFAULT


def build():
    samples = SyntheticWriter(1).samples(6)
    probes = {"owner": SyntheticWriter(1).sample(6), "other": SyntheticWriter(2).sample(0)}
    inks = {
        name: {"channels": list(ink.channels), "strokes": [s.tolist() for s in ink.strokes]}
        for name, ink in probes.items()
    }
    features = {name: DEFAULT.features.extract(ink) for name, ink in probes.items()}
    file = File("Written by release 1, from synthetic ink. This file never changes.", inks=inks)

    with seeded("frozen"):
        helper = biokey.enroll(samples, device_secret=DEVICE_SECRET).helper
    file.group("Unlock", "The frozen helper data", helper=helper, **UNLOCK)
    record = "key bits symmetric x25519Public ed25519Public signature"
    same = file.valid("from ink", "Frozen", record=record, inks={"signature": "owner"})
    file.valid("from features", "Frozen", same, "", features={"signature": features["owner"]})
    file.invalid("another writer", "Frozen WrongSecret", "confirm", inks={"signature": "other"})

    file.group("Keystore", "The frozen keystore", keystore=create(samples), **UNLOCK)
    file.valid("the owner", "Frozen", ink="owner", features=features["owner"])
    return file
