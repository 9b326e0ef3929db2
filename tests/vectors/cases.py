"""The committed vectors, read with nothing of biokey's."""

import json
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
FOLDER = CHECKOUT / "vectors"
FILES = {
    path.name: json.loads(path.read_bytes())
    for path in sorted(FOLDER.glob("*.json"))
    if path.name != "schema.json"
}
CASES = [
    (name, group, case)
    for name, file in FILES.items()
    for group in file["testGroups"]
    for case in group["tests"]
]
