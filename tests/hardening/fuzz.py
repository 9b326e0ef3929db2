"""Mutated files give a BiokeyError or the right key: python -m tests.hardening.fuzz [ROUNDS].

Most mutations are made by someone who can mend the checksum, or who holds the device secret, since
the others never get past the checksum. Each round follows from the seed, its target and its number.
"""

import argparse
import hashlib
import random
import resource
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from biokey import BiokeyError, Keystore, Stretch, read_ink, reproduce
from biokey.extractor.helper import seal, unseal
from biokey.hashing.papers.profiles import vielhauer2004
from biokey.hashing.profile_file import dumps, loads
from biokey.hashing.registry import load_profile
from biokey.keystore import format, phrase
from tests.extractor.common import SECRET, as_csv, enroll, ink, samples
from tests.ink import files
from tests.ink.test_hostile import damage
from vectors.generator.kit import seeded

SECONDS = 5  # Of CPU, for one round.
MEMORY = 2**30  # Of address space, for the process.
EXTREMES = [0, 1, 2, 5, 6, 16, 17, 64, 65, 127, 128, 255, 1024, 65535, 2**31 - 1, 2**31, 2**32 - 1]


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        # Sizes and parameters lie near the two ends.
        near = rng.randrange(min(140, len(data)) + 1)
        at = rng.choice([near, len(data) - near, rng.randrange(len(data) + 1)])
        size, source = rng.choice([1, 1, 2, 4, 4, 32]), rng.randrange(len(data) + 1)
        match rng.randrange(7):
            case 0 | 1:
                data[at : at + 1] = bytes(b ^ 1 << rng.randrange(8) for b in data[at : at + 1])
            case 2 | 3:
                data[at : at + size] = (rng.choice(EXTREMES) % 256**size).to_bytes(size)
            case 4:
                data[at : at + size] = rng.randbytes(size)
            case 5:
                data[at : at + rng.choice([0, size])] = data[source : source + size]
            case 6:
                del data[at : at + rng.choice([size, len(data)])]
    return bytes(data)


def outside(data, rng):
    """A mutation by someone with no secret, who may mend the checksum."""
    if rng.random() < 0.3:
        return mutate(data, rng)
    content = mutate(data[:-32], rng)
    return content + hashlib.sha256(content).digest()


def same(keys, enrolled):
    assert keys.symmetric("fuzz") == enrolled.symmetric("fuzz"), "a wrong key"


def helpers(folder):
    three = {name: samples(writer) for writer, name in enumerate("abc", 1)}
    two = {"a": ink(1), "b": ink(2)}
    kinds = [
        (enroll(), ink(1)),
        (enroll(profile="vielhauer2004-table7", min_bits=0), ink(1, 0)),
        (enroll({name: three[name] for name in two}), two),
        (enroll(three, require=2), two),
    ]

    def attempt(rng):
        ((made, given),) = rng.choices(kinds, [8, 8, 1, 1])
        secret = rng.choice([SECRET, None])
        body = unseal(made.helper, SECRET)
        if rng.random() < 0.5:
            data = outside(seal(body, secret), rng)
        else:
            data = seal(mutate(body, rng), secret)
        same(reproduce(data, given, device_secret=secret), made.keys)

    return attempt


def keystores(folder):
    path = folder / "keystore"
    made = Keystore.create(samples(1), path, device_secret=SECRET, stretch=Stretch.TESTING)
    made.put_secrets({"a": b"one", "b": b""})
    data, root = path.read_bytes(), phrase.decode(made.recovery_phrase)
    whole = format.parse(data)
    index, vault = format.open_index(whole, SECRET), format.open_vault(whole, root)

    def attempt(rng):
        (layer,) = rng.choices(["file", "index", "vault"], [6, 3, 1])
        if layer == "file":
            changed = outside(data, rng)
        elif layer == "index":
            changed = format.pack(whole.fingerprint, SECRET, whole.vault, mutate(index, rng))
        else:
            sealed = format.seal_vault(root, mutate(vault, rng))
            changed = format.pack(whole.fingerprint, SECRET, sealed, index)
        path.write_bytes(changed)
        with Keystore(path, device_secret=SECRET).unlock(ink(1)) as unlocked:
            same(unlocked.keys, made.keys)
            assert unlocked.store.public_keys == made.store.public_keys, "a wrong public key"
            assert layer == "vault" or unlocked.get_secret("a") == b"one", "a wrong secret"

    return attempt


def inks(folder):
    made = enroll()
    short = [write([stroke[:6] for stroke in files.scribble()]) for write in files.FORMATS]
    owner = as_csv(ink(1))

    def attempt(rng):
        text = owner if rng.random() < 0.02 else rng.choice(short)
        sample = read_ink(damage(text, rng) if rng.random() < 0.5 else mutate(text.encode(), rng))
        if rng.random() < 0.01:
            enroll([*samples(1, 5), sample])
        same(reproduce(made.helper, sample, device_secret=SECRET), made.keys)

    return attempt


def profiles(folder):
    kinds = [dumps(p).split(b"\n", 2) for p in (vielhauer2004(), load_profile())]

    def attempt(rng):
        ((magic, header, arrays),) = rng.choices(kinds, [4, 1])
        if rng.random() < 0.9:
            header = damage(header.decode(), rng) if rng.random() < 0.7 else mutate(header, rng)
        else:
            arrays = mutate(arrays, rng)
        profile = loads(b"\n".join([magic, header, arrays]))
        made = enroll(samples(1, 4), profile=profile, min_bits=0)
        same(reproduce(made.helper, ink(1, 0), device_secret=SECRET, profile=profile), made.keys)

    return attempt


# Each target, with its share of the rounds. Profiles come on top of the rounds asked for.
TARGETS = {helpers: 0.4, keystores: 0.3, inks: 0.3, profiles: 0.02}


def run(target, rounds, seed):
    """How many rounds ended in each way. Anything but a BiokeyError or the key is a FAULT."""
    outcomes = Counter()
    with TemporaryDirectory() as folder, seeded(seed):
        attempt = target(Path(folder))
        for number in range(rounds):
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            try:
                attempt(random.Random(f"{seed} {target.__name__} {number}"))
                outcomes["the right key"] += 1
            except BiokeyError as error:
                outcomes[type(error).__name__] += 1
            except Exception:
                outcomes["FAULT"] += 1
                print(f"{target.__name__}, round {number}:", traceback.format_exc(-3), flush=True)
    signal.setitimer(signal.ITIMER_PROF, 0)
    return outcomes


def set_guards():
    def hang(*_):
        raise RuntimeError(f"no answer after {SECONDS} s")

    # A forged cost may lawfully take seconds. Its bound is checked here, and it is not paid.
    def apply(stretch, password, salt, real=Stretch.apply):
        work = stretch.memory_kib * stretch.iterations
        assert stretch.memory_kib <= 2**21, "too much memory"
        assert work <= 2**22, "too much work"
        return real(stretch if work <= 256 else Stretch.TESTING, password, salt)

    Stretch.apply = apply
    signal.signal(signal.SIGPROF, hang)
    warnings.simplefilter("error")
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.hardening.fuzz")
    parser.add_argument("rounds", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--seed", default="0")
    parser.add_argument("--only", choices=[target.__name__ for target in TARGETS])
    args, faults = parser.parse_args(), 0
    set_guards()
    for target, share in TARGETS.items():
        if args.only in (None, target.__name__):
            outcomes = run(target, round(share * args.rounds), args.seed)
            faults += outcomes["FAULT"]
            print(
                f"{outcomes.total()} {target.__name__}: {dict(outcomes.most_common())}", flush=True
            )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (
        10 + 10 * (sys.platform == "darwin")
    )
    print(f"{faults} faults, {time.process_time():.0f} s of CPU, at most {peak} MiB")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
