"""A picture of a sample."""

import numpy as np

from biokey.ink.model import Ink

ANY_RATE = 1000.0  # A picture needs no timing, and at this rate no sample lasts too long.
_WIDTH, _HEIGHT, _MARGIN = 800, 400, 20


def draw(ink: Ink) -> str:
    """The ink as an SVG document, scaled to fit 800 by 400. It holds no time or pressure."""
    places = ink.points[:, :2] - ink.points[:, :2].min(axis=0)
    shrink = (places.max(axis=0) / (_WIDTH, _HEIGHT)).max()
    places = places / (shrink or 1) + _MARGIN
    width, height = np.ceil(places.max(axis=0) + _MARGIN).astype(int)
    pairs = [f"{x:.2f},{y:.2f}" for x, y in places.tolist()]
    starts = ink.starts.tolist()
    # A stroke of one point needs a line of no length for its round cap to show as a dot.
    paths = "".join(
        f'<path d="M{pairs[start]} L{" ".join(pairs[start + 1 : end]) or pairs[start]}"/>\n'
        for start, end in zip(starts, [*starts[1:], len(pairs)], strict=True)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" aria-label="Handwriting">\n'
        '<rect width="100%" height="100%" fill="white"/>\n'
        '<g fill="none" stroke="#1a2a6c" stroke-width="2.5" stroke-linecap="round" '
        f'stroke-linejoin="round">\n{paths}</g>\n</svg>\n'
    )
