"""Rows of totals are refused wherever they stand, and rows that only look like them are data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.driver import codes
from tests.tables.helpers import WRITERS

ROWS = [["n", 1, 12], ["n", 2, 15], ["s", 3, 15], ["s", 4, 19], ["w", 5, 19], ["w", 7, 24]]
TOTAL = ["Total", 22, 104]


def table(rows):
    return {"target": "y", "data": [dict(zip("gxy", row, strict=True)) for row in rows]}


@pytest.mark.parametrize("kind", ["csv", "parquet", "arrow", "xlsx"])
@pytest.mark.parametrize("place", [0, 3, 6])
def test_in_any_place_and_format(api, kind, place):
    frame = pl.DataFrame([*ROWS[:place], TOTAL, *ROWS[place:]], list("gxy"), orient="row")
    detail = api.refusal("/v1/models", WRITERS[kind](frame))["detail"]
    assert f"Row {place + 1} holds the totals" in detail


@pytest.mark.parametrize(
    ("rows", "says"),
    [
        ([*ROWS, ["Grand Total:", 22, 104]], "Row 7"),
        ([*ROWS, ["合计", 22, 104]], "Row 7"),
        ([["All regions", 22, 104], *ROWS], "Row 1"),
        ([*ROWS, ["TOTAL", 22, 17.9]], "Row 7"),  # the target is a rate
        ([*ROWS, ["Total", 22, 104.1]], "Row 7"),  # rounded
        ([*ROWS, ["Total", 40, 190]], "Row 7"),  # of more rows than are listed
        ([*ROWS[:2], ["Mean", 22 / 6, 17.333], *ROWS[2:]], "Row 3 holds the averages"),
        ([*ROWS[:2], ["n Total", 3, 27], *ROWS[2:4], ["s Total", 7, 34], *ROWS[4:]], "1 more"),
        ([["Subtotal", 3, 27], *ROWS[:2], ["Subtotal", 19, 77], *ROWS[2:]], "Row 1"),
        ([*ROWS, ["Total", 9, 46], ["Total", 13, 58]], "Row 7"),  # sorted by name
        ([*ROWS[:3], ["World", 22, 104], *ROWS[3:]], "Row 4"),
        ([*ROWS, [None, None, 104]], "Row 7"),
        ([*ROWS[:3], ["", 6, 42], *ROWS[3:], ["", 16, 62]], "Row 4"),
        ([*ROWS[:3], [None, 6, 42], *ROWS[3:], [None, 16, 62]], "Row 4"),
        ([[g, x, f"${y}"] for g, x, y in [*ROWS, TOTAL]], "Row 7"),
    ],
)
def test_totals_of_many_kinds(api, rows, says):
    assert says in api.refusal(**table(rows), method="ridge")["detail"]


@pytest.mark.parametrize("action", ["update", "evaluate"])
def test_among_later_rows(api, action):
    model, later = api.fit(**table(ROWS), features=["x"]), table([*ROWS, TOTAL])
    assert "totals" in api.refusal(f"/v1/models/{model['id']}/{action}", **later)["detail"]
    assert len(api.predict(model, data=later["data"])) == 7


def test_a_nation_above_its_states_where_the_target_is_a_rate(api):
    rng = np.random.default_rng(0)
    people, area = rng.integers(100, 999, (2, 30))
    data = {"people": [people.sum(), *people], "area": [area.sum(), *area], "y": rng.random(31)}
    assert "Row 1 holds the totals" in api.refusal(data=data, target="y")["detail"]


def test_a_last_row_of_another_statistic_gets_a_note(api):
    assert "totals_row" in codes(api.fit(**table([*ROWS, ["Std. Dev.", 2.6, 3.1]])))


def test_a_name_in_a_column_that_is_not_used(api):
    assert "totals" in api.refusal(**table([TOTAL, *ROWS]), features=["x"])["detail"]


def test_across_the_batches_of_a_streamed_file(make_api, monkeypatch):
    monkeypatch.setattr("leastwise.tables.table.PIECE_BYTES", 1000)
    lines = "".join(f"{g},{x},{y}\n" for g, x, y in ROWS) * 50
    file = f"g,x,y\n{lines}Subtotal,1100,5200\n{lines}{lines}Subtotal,2200,10400\n".encode()
    detail = make_api(stream_above_bytes=100).refusal("/v1/models", file)["detail"]
    assert "Row 301 holds the totals" in detail


@pytest.mark.parametrize(
    "rows",
    [
        [*ROWS, ["n", 9, 104]],
        [*ROWS, ["n", 1e9, 1e12], ["s", 1e9, 1e12]],
        [["n", 1, 2], ["n", 2, 4], ["s", 3, 6], ["s", 6, 12]],
        [*ROWS, ["Total knee replacement", 9, 31]],
        [*ROWS, ["Total", 2, 14], ["Total", 6, 21]],
    ],
)
def test_what_only_looks_like_a_total_is_data(api, rows):
    model = api.fit(**table(rows))
    assert (model["n_rows"], "totals_row" in codes(model)) == (len(rows), False)


@pytest.mark.parametrize("level", ["Total", "average", "all"])
def test_a_common_level_may_have_such_a_name(api, level):
    rng = np.random.default_rng(0)
    for size in (30, 3000):
        g, x, y = rng.choice([level, "b", "c"], size), *rng.integers(1, 6, (2, size))
        assert api.fit(data={"g": g, "x": x, "y": y}, target="y")["n_rows"] == size


def test_a_total_with_no_weight_is_harmless(api):
    assert api.fit(**table([*ROWS, TOTAL]), features=["x"], weights=[1] * 6 + [0])["n_rows"] == 6


def test_a_lone_name_that_does_not_add_up_gets_a_note(api):
    assert "totals_row" in codes(api.fit(**table([*ROWS, ["Total", 9, 30]])))


REPORT = pd.DataFrame(np.random.default_rng(1).gamma(4, 9, (12, 2)).round(1), columns=["x", "y"])
STATISTICS = {
    "Min": REPORT.min(),
    "MAX:": REPORT.max(),
    "Median": REPORT.median(),
    "75%": REPORT.quantile(0.75),
    "Count": REPORT.count(),
    "n": REPORT.count(),
    "S.D.": REPORT.std(),
    "StDevP": REPORT.std(ddof=0),
    "Var": REPORT.var(),
    "SEM": REPORT.sem(),
    "CV (%)": 100 * REPORT.std() / REPORT.mean(),
    "Range": REPORT.max() - REPORT.min(),
}
SAMPLES = [[f"s{at}", x, y] for at, (x, y) in enumerate(REPORT.to_numpy().tolist())]


@pytest.mark.parametrize("name", STATISTICS)
def test_a_row_of_a_statistic_is_refused_only_if_it_is_one(api, name):
    row = [name, *STATISTICS[name].round(2).tolist()]
    assert "Row 13 holds the statistics" in api.refusal(**table([*SAMPLES, row]))["detail"]
    assert "Row 1 holds the statistics" in api.refusal(**table([row, *SAMPLES]))["detail"]
    assert api.fit(**table([*SAMPLES, [name, row[1], 23.4]]), features=["x"])["n_rows"] == 13


def test_statistics_below_each_group(api):
    rows = []
    for group in (SAMPLES[:6], SAMPLES[6:]):
        numbers = np.array([row[1:] for row in group])
        rows += [*group, ["Min", *numbers.min(axis=0)], ["Max", *numbers.max(axis=0)]]
    assert "Row 7 holds the statistics" in api.refusal(**table(rows))["detail"]


@pytest.mark.parametrize("name", ["Grand Total", "All teams", "Overall"])
def test_a_total_that_adds_up_only_in_a_column_that_is_not_used(api, name):
    file = "team,asked,x,y\n" + "".join(f'{g},"${100 * y:,}.00",{x},{y}\n' for g, x, y in ROWS)
    file += f'{name},"$10,400.00",4.1,18.2\n'
    detail = api.refusal("/v1/models", file.encode(), features="x")["detail"]
    assert "Row 7 holds the totals" in detail
