"""The decoders at their limits, alone and jointly.

These cases hold for every conforming decoder, and for any size of the default profile. A component
at its center costs 1, so candidates that cost less move only the components that a case has put
near an edge. Any `symbols` whole bytes of components have independent columns, as in every
Reed-Solomon code. With those on an edge and j more components near one, exactly 2^j candidates
cost under 1, and a case sets their order.
"""

from itertools import combinations

from vectors.generator.enrolling import OPENS, UNLOCK
from vectors.generator.kit import File, integers
from vectors.generator.material import (
    DEFAULT,
    EXACT,
    FOUR,
    LENGTH,
    MIDDLE,
    SOFT,
    TINY,
    Grid,
    on_grids,
    scribble,
    stored,
)

EDGE, PAST = MIDDLE, MIDDLE + 1  # From the center to the last value inside, and the first outside.
LIMIT, WRONG = "DecoderLimit", "DecoderLimit Miscorrection"


def build():
    profiles = [TINY, EXACT, FOUR, SOFT]
    file = File("Error correction, and several writings.", profiles, {"any": scribble(1)})
    for profile in (DEFAULT, SOFT):
        _soft(file, profile)
    for profile in (EXACT, TINY, FOUR):
        _whole_components(file, profile)
    _shared_parity(file, DEFAULT, 2)
    _shared_parity(file, SOFT, 5)
    _subsets(file, SOFT, 1, 2)
    _subsets(file, SOFT, 2, 3)
    _subsets(file, TINY, 3, 5)
    return file


def _slip(cost):
    """The move to the next interval up, to where coming back costs about this much."""
    return PAST + round(cost * LENGTH / 2)


def _back(moves, writing=0):
    """The guess that undoes each move into another interval."""
    steps = {c: -((move + MIDDLE) // LENGTH) for c, move in sorted(moves.items())}
    return [[writing, c, step] for c, step in steps.items() if step]


def _start(file, profile, comment):
    grid = Grid(profile, 0)
    helper = stored(on_grids(profile, {"signature": grid}))
    file.group("Unlock", f"{profile.name}: {comment}", **UNLOCK, helper=helper)

    def case(comment, flags, moves, opens, **expect):
        features = {"signature": grid.sample(moves)}
        if opens:
            file.valid(comment, flags, OPENS | expect, "", features=features)
        else:
            file.invalid(comment, flags, "confirm", expect, features=features)

    return grid, case


def _soft(file, profile):
    grid, case = _start(file, profile, "the soft decoder")
    basis, last = range(8 * profile.code.symbols), grid.size - 1
    decoys = dict.fromkeys(basis, EDGE)

    def first(comment, flags, moves):
        case(comment, flags, moves, True, guesses=[_back(moves)], guessCount=4)

    first(
        "every component on an edge, inside", "Edge", {c: EDGE * (-1) ** c for c in range(last + 1)}
    )
    first("one just past each edge", "Edge", {0: PAST, last: -PAST})
    first("as many slips as parity bits", LIMIT, {last - c: PAST * (-1) ** c for c in basis})
    first("one center below: the step there is up", "Edge", {5: -LENGTH})
    first("just short of the center above", "Edge", {5: LENGTH - 1})
    case("one center above: the step leads away", WRONG, {5: LENGTH}, False, guesses=[[[0, 5, 1]]])
    case("off by two, with the right parity", WRONG, {5: 2 * LENGTH}, False, guesses=[[]])
    second = decoys | {last: _slip(0.3)}
    case("one slip outside the basis: the second guess", WRONG, second, True)
    fourth = decoys | {last - 1: _slip(0.2), last: _slip(0.4)}
    case("two slips outside the basis: the fourth guess", WRONG, fourth, True)
    # Two near an edge but inside give four wrong candidates that are cheaper than the slip.
    fifth = decoys | {last - 2: EDGE - 50, last - 1: EDGE - 100, last: _slip(0.7)}
    case("the right vector is the fifth cheapest", WRONG, fifth, False)


def _whole_components(file, profile):
    errors = profile.code.errors
    grid, case = _start(file, profile, f"whole components, correcting {errors}")
    moves = {c: [PAST, -3 * LENGTH, 70_000 * LENGTH, -300 * LENGTH][c] for c in range(errors)}
    case("as many errors as it corrects", LIMIT, moves, True, guesses=[_back(moves)], guessCount=1)
    case("one more", LIMIT, moves | {errors: 9 * LENGTH}, False)
    if errors == 1:
        # Each plane alone is within its reach, but two components are wrong.
        positive = [c for c in range(grid.size) if grid.vector[c] >= 0]
        planes = {positive[0]: 256 * LENGTH, positive[1]: LENGTH}
        case("two errors, in two planes", LIMIT, planes, False, guesses=[])
        # Find a sample that is two errors from the right codeword, and one from another.
        for move in range(1, 256):
            moves = {positive[0]: LENGTH, positive[1]: move * LENGTH}
            parity = profile.code.parity(grid.vector)
            if list(profile.code.decode(grid.matrix, grid.sample(moves), parity)):
                return case("two errors that pass for one", WRONG, moves, False, guessCount=1)
        raise SystemExit("no miscorrection was found")


def _several(file, profile, require, count):
    grids = {f"w{i}": Grid(profile, i) for i in range(count)}
    helper = stored(on_grids(profile, grids, require))
    file.group("Unlock", f"{profile.name}: {require} of {count}", **UNLOCK, helper=helper)
    return grids, {name: grid.sample() for name, grid in grids.items()}


def _shared_parity(file, profile, count):
    grids, good = _several(file, profile, count, count)
    # More slips than a writing's own parity can place: it lists cheaper candidates.
    slips = dict.fromkeys(range(8 * (profile.code.symbols + profile.code.spare)), PAST)
    poor = {name: grid.sample(slips) for name, grid in grids.items()}
    flags, last = "Policy DecoderLimit", f"w{count - 1}"
    file.valid("all good", "Policy", OPENS | {"guesses": [[]]}, "", features=good)
    if profile.code.spare:
        mended = OPENS | {"guesses": [_back(slips, count - 1)]}
        file.valid(
            "the others mend a poor one", flags, mended, "", features=good | {last: poor[last]}
        )
    file.invalid("two poor ones", flags, "confirm", features=poor | dict(list(good.items())[2:]))
    swapped = good | {"w0": good["w1"], "w1": good["w0"]}
    file.invalid("two are swapped", "Policy WrongSecret", "confirm", features=swapped)
    file.invalid("one is missing", "Policy", "writings", inks=dict.fromkeys(list(good)[1:], "any"))


def _subsets(file, profile, require, count):
    grids, good = _several(file, profile, require, count)
    wrong = {
        name: grid.sample(dict(enumerate(integers(name, grid.size, 3 * LENGTH, 9 * LENGTH))))
        for name, grid in grids.items()
    }
    subsets = list(combinations(grids, require))
    for subset in subsets:
        features = {name: good[name] for name in subset}
        file.valid(" and ".join(subset), "Policy", OPENS, "", features=features)
    enough = wrong | {name: good[name] for name in subsets[-1]}
    tried = {"guessCount": 8} if profile is SOFT else {}
    file.valid(
        "all are given, and just enough are right", "Policy", OPENS | tried, "", features=enough
    )
    short = enough | {subsets[-1][0]: wrong[subsets[-1][0]]}
    file.invalid("all are given, and one too few is right", "Policy", "confirm", features=short)
    unknown = dict.fromkeys([*subsets[0], "W0"], "any")
    file.invalid("an unknown name", "Policy", "writings", inks=unknown)
    if require > 1:
        file.invalid("too few", "Policy", "writings", inks=dict.fromkeys(subsets[0][1:], "any"))
