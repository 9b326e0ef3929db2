import argparse
from pathlib import Path

from biokey.vectors.verify import verify
from vectors.generator import features, guard, helper, keystore, learning
from vectors.generator.kit import FOLDER

FILES = {
    "features": features.build,
    "helper": helper.build,
    "keys": helper.build_keys,
    "learning": learning.build,
    "keystore": keystore.build,
    "pairing": keystore.build_pairing,
    "guard": guard.build,
}

parser = argparse.ArgumentParser(prog="python -m vectors.generator")
parser.add_argument(
    "--output", type=Path, default=FOLDER / "release2", help="the folder to write to"
)
output = parser.parse_args().output

if any(outcome.problem for outcome in verify(FOLDER / "release1")):
    raise SystemExit("Release 1's vectors fail, so users' stored keys may too. Undo the change.")
files = {name: build() for name, build in FILES.items()}
output.mkdir(parents=True, exist_ok=True)
for name, file in files.items():
    (output / f"{name}.json").write_bytes(file.text().encode())
    print(f"{name}.json: {file.data['numberOfTests']} cases")
