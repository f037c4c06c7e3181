import json

import numpy as np
import pytest

from tests.shared import DATA, needs_shared_data
from tests.tables.helpers import fit

pytestmark = needs_shared_data

WILD = DATA / "wild"
EXPECTED = json.loads((WILD / "expected.json").read_text()) if WILD.is_dir() else {}
LEFT_OUT = {
    "winequality-red-decimal-comma.csv": ["Id"],
    "Auto.csv": ["name"],
    "penguins_raw.csv": ["Region", "Stage", "Individual ID", "Date Egg", "Comments"],
    "Advertising.csv": ["x0"],
    "SeoulBikeData.csv": ["Date"],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_wild_file_gives_its_expected_fits(name):
    for expected in EXPECTED[name]["fits"]:
        result = fit((WILD / name).read_bytes(), **expected["options"])
        x, y = result.x[result.usable], result.y[result.usable]
        solution = np.linalg.lstsq(np.column_stack([np.ones(len(x)), x]), y)[0]
        assert result.terms == list(expected["coefficients"])
        assert len(x) == expected["n_rows"]
        assert solution == pytest.approx(
            [expected["intercept"], *expected["coefficients"].values()], rel=1e-6
        )


@pytest.mark.parametrize("name", EXPECTED)
def test_with_only_a_target_the_right_columns_are_left_out(name):
    result = fit((WILD / name).read_bytes(), target=EXPECTED[name]["fits"][0]["options"]["target"])
    left_out = set(result.encoding.layout) - {*result.encoding.features, result.encoding.target}
    assert left_out == set(LEFT_OUT.get(name, []))
    assert result.codes.count("column_left_out") == len(left_out)


def test_the_books_file_has_no_header():
    result = fit((DATA / "book" / "abalone.txt").read_bytes())
    assert (result.x.shape, result.encoding.target, result.codes) == (
        (4177, 8),
        "x8",
        ["no_header"],
    )
