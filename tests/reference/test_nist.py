"""NIST's Statistical Reference Datasets for linear least squares."""

import json

import numpy as np
import pytest

from tests.shared import DATA, needs_shared_data

pytestmark = needs_shared_data

NIST = DATA / "nist"
CERTIFIED = json.loads((NIST / "certified.json").read_text()) if NIST.is_dir() else {}


@pytest.mark.parametrize("name", CERTIFIED)
def test_certified_values(api, name):
    known = CERTIFIED[name]
    options = {"target": "y", "degree": known["degree"] or 1, "intercept": known["intercept"]}
    inference = api.fit((NIST / f"{name}.csv").read_bytes(), **options)["inference"]
    first = int(not known["intercept"])
    estimates = np.array([known["intercept_value"], *known["coefficients"]][first:], float)
    errors = np.array([known["intercept_se"], *known["coefficient_se"]][first:], float)
    np.testing.assert_allclose(inference["estimates"], estimates, rtol=1e-13)
    np.testing.assert_allclose(
        inference["std_errors"], errors, rtol=1e-7, atol=1e-12 * (not errors.any())
    )
