"""Reading many ISO dates at once gives what reading each one does."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from leastwise.tables.cells.dates import readings, utc_offset, zone_of
from leastwise.tables.cells.iso import iso_times

ZONES = st.none() | st.integers(-1439, 1439).map(lambda at: timezone(timedelta(minutes=at)))
MOMENTS = st.datetimes(datetime(1000, 1, 2), datetime(2999, 12, 30), timezones=ZONES)
PRECISIONS = st.sampled_from(["minutes", "seconds", "milliseconds", "auto"])
TEXTS = st.dates(datetime(1000, 1, 1).date(), datetime(2999, 1, 1).date()).map(str) | st.builds(
    lambda moment, gap, precision: moment.isoformat(gap, precision).replace("+00:00", "Z"),
    MOMENTS,
    st.sampled_from("T "),
    PRECISIONS,
)


@given(st.lists(TEXTS, min_size=1, max_size=5))
def test_days_and_zones(texts):
    found, zones = iso_times(texts * 20), [zone_of(text) for text in texts]
    assert_allclose(found.days, [min(readings(text)) for text in texts] * 20, rtol=1e-15)
    assert (found.has_naive, found.offsets is not None) == ("naive" in zones, "zoned" in zones)
    if found.offsets is not None:
        offsets = [utc_offset(text) if zone_of(text) == "zoned" else np.nan for text in texts]
        assert_array_equal(found.offsets, offsets * 20)


@pytest.mark.parametrize("odd", ["2023-02-29", "2024-13-01", "2024-01-01T25:00", "01/02/2024", "-"])
def test_anything_else_is_left_to_the_careful_reader(odd):
    assert iso_times(["2024-01-01"] * 30 + [odd]) is None
