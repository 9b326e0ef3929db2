"""The features' names and tolerances: Tables 1 and 2 of the 2004 paper, and biokey's 19."""


def _numbered(name: str, tolerances: list[int]) -> dict[str, int]:
    return {f"{name} {n}": tolerance for n, tolerance in enumerate(tolerances, 1)}


# Each feature in the order of Table 1, with its tolerance in percent for six enrollment samples.
TABLE_2 = {
    "segment count": 565,
    "duration": 1400,
    "sample count": 590,
    "maximum count": 715,
    "aspect ratio": 635,
    "pen-up pen-down ratio": 625,
    "x-integral": 645,
    "y-integral": 505,
    "x-velocity": 625,
    "y-velocity": 780,
    "x-acceleration": 545,
    "y-acceleration": 585,
    "x-distribution velocity": 685,
    "y-distribution velocity": 765,
    **_numbered("segmented x-area", [1800, 1085, 595, 860, 1010]),
    **_numbered("segmented y-area", [1060, 1030, 820, 760, 635]),
    "path length": 655,
    "delta x": 630,
    "delta y": 710,
    "effective average speed": 750,
    **_numbered("pixel count", [1065, 565, 1060, 470, 460, 1070, 495, 565, 320, 825, 760, 690]),
    "cumulated integral error x": 615,
    "cumulated integral error y": 340,
    "integral error sign x": 0,
    "integral error sign y": 0,
    "cumulated radiant": 495,
    "average radiant": 395,
    "cumulated distance": 840,
    "average distance": 1010,
    "average x-position": 915,
    "average y-position": 1045,
}

# The 2008 paper has 69 features over five channels, and lists neither them nor their tolerances.
# These 19 are biokey's own.
PEN_FEATURES = (
    "average pressure",
    "pressure deviation",
    "pressure range",
    "pressure velocity",
    "average azimuth",
    "azimuth deviation",
    "azimuth range",
    "azimuth velocity",
    "average altitude",
    "altitude deviation",
    "altitude range",
    "altitude velocity",
    *(f"segmented pressure area {n}" for n in range(1, 6)),
    "pressure maximum count",
    "time of peak pressure",
)
PEN_TOLERANCE = 670  # The median of Table 2.
PEN_CHANNELS = ("pressure", "azimuth", "altitude")

NAMES = (*TABLE_2, *PEN_FEATURES)
