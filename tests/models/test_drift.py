import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from leastwise.models.drift import Distribution

CELLS = st.floats(-9, 9) | st.sampled_from([0.0, 1.0, np.nan])


@settings(derandomize=True, deadline=None)
@given(
    arrays(
        float, array_shapes(min_dims=2, max_dims=2, max_side=20), elements=CELLS, fill=st.nothing()
    )
)
def test_the_training_counts_are_those_of_the_same_rows_sent_again(x):
    distribution = Distribution.of(x)
    np.testing.assert_array_equal(distribution.counts, distribution.count(x))
