import argparse
from pathlib import Path

from biokey.vectors.verify import verify
from vectors.generator import (
    decoding,
    enrolling,
    features,
    frozen,
    hashing,
    keystores,
    primitives,
    tampering,
)

FOLDER = Path(__file__).parents[1]

parser = argparse.ArgumentParser(prog="python -m vectors.generator")
parser.add_argument("--output", type=Path, default=FOLDER, help="the folder to write to")
parser.add_argument("--refreeze", action="store_true", help="also replace frozen.json")
args = parser.parse_args()

if not args.refreeze and any(outcome.problem for outcome in verify(FOLDER / "frozen.json")):
    raise SystemExit(
        "frozen.json no longer opens, so users' stored keys would not either. "
        "Undo the change or, if nothing was ever released, pass --refreeze."
    )
modules = [primitives, features, hashing, enrolling, decoding, tampering, keystores]
files = {m.__name__.rpartition(".")[2]: m.build() for m in modules + [frozen] * args.refreeze}
args.output.mkdir(parents=True, exist_ok=True)
for name, file in files.items():
    (args.output / f"{name}.json").write_bytes(file.text().encode())
    print(f"{name}.json: {file.data['numberOfTests']} cases")
