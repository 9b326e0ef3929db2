"""The packaged files of the pad's page."""

from importlib.resources import files

TYPES = {
    "index.html": "text/html",
    "page.css": "text/css",
    "page.js": "text/javascript",
    "pad.js": "text/javascript",
}


def read_asset(name: str) -> bytes:
    return files("biokey.capture").joinpath("static", name).read_bytes()


def pad_script() -> str:
    """The source of `pad.js`, which turns a canvas in any page into a pad."""
    return read_asset("pad.js").decode()
