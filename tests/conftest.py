from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real handwriting beside the checkout, which cannot be redistributed."""
    if not (SHARED / "corpora").is_dir():
        pytest.skip("needs the handwriting corpora in ../shared, which cannot be redistributed")
    return SHARED
