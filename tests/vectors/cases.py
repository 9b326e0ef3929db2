"""The committed vectors, read with nothing of biokey's."""

import json
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
FOLDER = CHECKOUT / "vectors"
FILES = {
    path.relative_to(FOLDER).as_posix(): json.loads(path.read_bytes())
    for path in sorted(FOLDER.glob("release*/*.json"))
}
CASES = [
    (name, group, case)
    for name, file in FILES.items()
    for group in file["testGroups"]
    for case in group["tests"]
]


def find(name, comment):
    return next((g, case) for file, g, case in CASES if (file, case["comment"]) == (name, comment))
