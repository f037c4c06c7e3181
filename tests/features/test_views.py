"""The two views of one reading of a table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from leastwise.core.errors import InvalidRequest
from leastwise.core.work import Budget, Limits, Work
from leastwise.features.learning import learn
from leastwise.features.options import Purpose, Roles, TableOptions
from leastwise.tables.detect import read_file
from tests.tables.helpers import Result, fit

UNEXPANDED = Purpose(expanded=False, unexpanded=True, impute=True)
BOTH = Purpose(unexpanded=True, impute=True, comparing=True)
NAN = np.nan


def test_the_unexpanded_view_has_one_column_for_each_feature():
    data = {
        "size": [2, None, 5, 7],
        "city": ["Rome", "Oslo", None, "Oslo"],
        "day": ["1970-01-02", "1970-01-03 12:00", None, "1970-01-05"],
        "y": [1, 2, 3, 4],
    }
    result = fit(data, None, UNEXPANDED, target="y")
    design = result.blueprint.design
    assert design.penalties == ["smooth", "levels", "date"]
    assert (design.levels, design.pairs) == ({1: ["Oslo", "Rome", "(missing)"]}, None)
    assert_array_equal(result.x, [[2, 1, 1], [NAN, 0, 2.5], [5, 2, NAN], [7, 0, 4]])
    assert_array_equal(result.replay([{"size": 1, "city": "Bonn", "day": None}]).x, [[1, NAN, NAN]])


def test_a_formula_names_the_curves_the_lines_and_the_pairs():
    data = {name: [1, 2, 4, 7] for name in "abcy"} | {"g": list("ppqq")}
    design = fit(data, None, UNEXPANDED, formula="y ~ s(a) + log(b) + c + a:g").blueprint.design
    assert design.names == ["s(a)", "log(b)", "c", "g"]
    assert (design.penalties, design.pairs) == (["smooth", "line", "line", "levels"], [(0, 3)])
    for options in ({"formula": "y ~ a:b:c"}, {"target": "y", "degree": 2}):
        with pytest.raises(InvalidRequest, match="additive"):
            fit(data, None, UNEXPANDED, **options)


def schools():
    """3,000 schools in each of three years, a year at a time."""
    rng, rows = np.random.default_rng(0), 9_000
    frame = pd.DataFrame({"school": [f"s{n % 3_000}" for n in range(rows)]})
    return frame.assign(
        district_id=rng.integers(100, 140, rows),
        remark=[f"remark {n}" for n in range(rows)],
        when=pd.Timestamp("2021-01-01") + pd.to_timedelta(np.arange(rows) // 9, "D"),
        due=["01/02/2024", "03/02/2024"] * (rows // 2),
        y=np.where(np.arange(rows) % 50, rng.normal(size=rows), NAN),
    )


@pytest.mark.parametrize("streamed", [False, True])
def test_both_views_have_the_same_rows_and_the_expanded_one_stays_small(
    tmp_path, monkeypatch, streamed
):
    schools().to_csv(path := tmp_path / "schools.csv", index=False)
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 100_000)
    options = TableOptions(target="y")
    with Work(Budget(Limits(stream_above_bytes=1_000))):
        table = read_file(path if streamed else path.read_bytes(), options)
        learned = learn(table, options, Roles(), BOTH)
        raw = Result(*learned.view(expanded=False)[:2])
        blueprint, encoded, params = learned.view(expanded=True)
        wide = Result(blueprint, encoded)
    assert encoded.streamed == streamed
    assert raw.terms == blueprint.features == ["school", "district_id", "when"]
    assert [len(levels) for levels in raw.blueprint.design.levels.values()] == [2_940, 40]
    assert "'due' holds dates that need a `date_format`" in raw.messages
    assert_array_equal(raw.y[raw.usable], wide.y[wide.usable])
    assert len(wide.terms) == 400 + 1 + 11 + 6
    assert {"school=(other)", "month(when)=12", "weekday(when)=7"} < set(wide.terms)
    again = fit(path.read_bytes(), **params)
    assert_array_equal(again.x[again.usable], wide.x[wide.usable])
