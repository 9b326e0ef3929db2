"""The floating-point stages: from ink to features, and the centered rule's width."""

import numpy as np

from vectors.generator.kit import File, integers
from vectors.generator.material import DEFAULT, PAPERS, scribble


def build():
    plain = {"channels": ["x", "y", "t"]}
    inks = {
        "plain": scribble(1),
        "pen": scribble(2, pen=True),
        "empty": plain | {"strokes": []},
        "one point": plain | {"strokes": [[[1, 2, 0]]]},
        "too long": plain | {"strokes": [[[1, 2, 0], [3, 4, 600_001]]]},
        "no time": {"channels": ["x", "y"], "strokes": [[[1, 2], [3, 4]]]},
    }
    file = File("The stages that use floating point, on synthetic ink.", inks=inks)
    file.group("Description", "The default profile's description, to 4 decimals", 0.001)
    file.valid("two strokes", "Float", ink="plain")

    file.group("Features", "Integer features of every built-in profile", 1)
    for profile in [DEFAULT, *PAPERS]:
        file.valid("with pressure and angles", "Float", profile=profile.name, ink="pen")
        if profile.name == "scheidat2008":
            file.invalid(
                "no pen channels", "Malformed", "features", profile=profile.name, ink="plain"
            )
        else:
            file.valid("x, y and time", "Float", profile=profile.name, ink="plain")
    for name in list(inks)[2:]:
        file.invalid(name, "Malformed", "ink", profile=DEFAULT.name, ink=name)

    size = len(DEFAULT.features.names)
    center = np.array(integers("center", size, -900, 900))
    spread = [center + integers(f"spread {n}", size, -99, 99) for n in range(4)]
    comment = "The centered rule. No width is near a whole number, so the results are exact"
    file.group("Intervals", comment, profile=DEFAULT.name, samples=spread, strict=False)
    file.valid("usual", "Float")
    file.valid("strict", "Float", strict=True)
    file.valid("the greatest variance", "Float Edge", samples=[center + 150 * n for n in range(4)])
    halves = [center, center, center + 1, center + 1]
    file.valid("the least variance, and means that tie", "Float Edge", samples=halves)
    return file
