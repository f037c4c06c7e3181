"""Outside data, which lives beside the checkout and is never committed."""

from pathlib import Path

import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"

needs_shared_data = pytest.mark.skipif(
    not DATA.is_dir(), reason="needs the reference data in ../shared/data"
)
