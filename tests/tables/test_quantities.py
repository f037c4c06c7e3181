"""Quantities, periods, two-digit years and codes, as people write them."""

import io
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from leastwise.core.errors import InvalidData
from leastwise.features.infer.date_formats import span_of
from leastwise.features.options import Purpose, Roles
from leastwise.tables.cells.quantities import read_quantity
from tests.tables.helpers import fit

AUTO = Purpose(expanded=False, unexpanded=True, impute=True)


def column(cells, name="a", purpose=None, **options):
    data = {name: cells, "y": list(range(len(cells)))}
    return fit(data, None, purpose or Purpose(), target="y", **options)


def values(result):
    return result.x[:, 0].tolist()


def days(*dates):
    return [(pd.Timestamp(own) - pd.Timestamp(0)).days for own in dates]


@pytest.mark.parametrize(
    "meanings",
    [
        {"52K": 52e3, "1.1M": 1.1e6, "950": 950, "-3bn": -3e9, "2B": 2e9},
        {"$1.2M": 1.2e6, "$5m": 5e6, "($40k)": -4e4, "$900": 900},
        {"52 k€": 52e3, "1.5 Mio. €": 1.5e6},
        {"900k": 9e5, "1.2m": 1.2e6, "3 million": 3e6},
        {"12M": 12e6, "7M": 7e6},
        {"4:30": 270, "12:05": 725, "37:30": 2250},
        {"9:31 AM": 571, "12:07 am": 7, "4:12 p.m.": 972},
        {"58:30": 3510, "1:02:03": 3723},
        {"1:02.5": 62.5, "58.25": 58.25},
        {"1h 20m": 4800, "45m": 2700, "2 hours, 5 seconds": 7205, "1h30": 5400, "250ms": 0.25},
        {"PT1H20M": 4800, "P1DT0.5S": 86400.5, "-PT5M": -300},
        {"1 day, 2:03:04": 93784, "-1 days +23:00:00": -3600, "1.02:03:04": 93784},
        {"45 min": 45, "7.5 minutes": 7.5},
        {"3 days": 3, "2 weeks": 14},
    ],
)
def test_quantities_are_numbers_at_the_fit_and_afterwards(meanings):
    result = column(list(meanings))
    assert (values(result), "quantity" in result.codes) == (list(meanings.values()), True)
    for text, value in meanings.items():
        for rows in ({"a": [text]}, {"a": [value]}, f'a\n"{text}"\n'):
            assert values(result.replay(rows)) == [value]


@given(st.timedeltas(timedelta(-999), timedelta(999)))
def test_durations_as_python_and_pandas_print_them(duration):
    texts = [str(duration), str(pd.Timedelta(duration)), pd.Timedelta(abs(duration)).isoformat()]
    seconds = duration.total_seconds()
    found = [read_quantity(text, "seconds", ".").value for text in texts]
    assert found == pytest.approx([seconds, seconds, abs(seconds)], abs=1e-7)


@pytest.mark.parametrize(
    ("name", "cells", "cause"),
    [
        ("a", ["5m", "7m", "12m"], "units"),
        ("a", ["300 K", "310 K", "273 K"], "units"),
        ("temp", ["300K", "310K", "273K"], "units"),
        ("a", [*range(20, 50), "12B"], "Row 31"),
        ("a", ["$1M", "€2M", "$3M"], "one currency"),
        ("a", ["7:30", "8:15", "8"], "unit is in doubt"),
        ("a", ["12:30", "12:31:15", "13:02:07"], "unit is in doubt"),
        ("a", [*(f"4:{second}" for second in range(10, 40)), "DNF"], "Row 31.*`na`"),
    ],
)
def test_a_quantity_in_doubt_is_refused(name, cells, cause):
    with pytest.raises(InvalidData, match=cause):
        column(cells, name, features=[name])


@pytest.mark.parametrize("cells", [["7:30", "8:15", "9.12"], ["12:30", "12:31:15", "13:02:07"]])
def test_times_in_doubt_that_nobody_asked_for_are_left_out(cells):
    result = fit({"t": cells, "x": [1, 2, 4], "y": [1, 2, 3]}, target="y")
    assert (result.terms, "not all written in one way" in result.messages) == (["x"], True)


@pytest.mark.parametrize(
    ("trained", "later"), [([1, 2], "52K"), (["4:30", "5:10"], "1:02:03"), (["1K", "2K"], "4:30")]
)
def test_new_rows_are_read_only_in_the_notation_of_the_fit(trained, later):
    with pytest.raises(InvalidData, match="Row 1 of 'a'"):
        column(trained).replay({"a": [later]})


@pytest.mark.parametrize(
    "cells",
    [
        ["5K", "10K", "21K"] * 2,
        ["16:9", "4:3", "21:9"],
        [f"{hour:02}:{minute}0" for hour in range(24) for minute in range(6)] * 2,
        [*range(100, 130), "136A"] * 2,
        [*[*range(100, 130)] * 2, "N12", "112B"],
        [*"1234" * 9, "other"],
        [*"1234" * 9, "K"],
    ],
)
def test_levels_stay_levels(cells):
    assert set(column(cells).blueprint.columns[0].levels) == set(map(str, cells))


def test_any_word_among_a_few_numbers_is_a_level_where_levels_shrink():
    result = column([*"1234" * 9, "ungraded"], purpose=AUTO)
    assert (result.blueprint.columns[0].kind, result.codes) == ("category", ["numbers_as_levels"])
    for cells in ([*"1234" * 9, "1o"], [*range(30), *range(30), "ungraded"]):
        with pytest.raises(InvalidData, match="not a number"):
            column(cells, purpose=AUTO)


def test_a_stored_model_reads_its_target_in_an_update(api):
    model = api.fit(data={"km": ["1k", "2k", "3k"], "t": ["5:00", "10:00", "15:00"]}, target="t")
    model = api.post("/v1/models/import", json=api.get(f"/v1/models/{model['id']}/export").json())
    rows = {"data": {"km": ["4k"], "t": ["20:00"]}}
    updated = api.post(f"/v1/models/{model.json()['id']}/update", json=rows).json()
    assert api.predict(updated, data={"km": ["10k"]}) == pytest.approx([3000])


@pytest.mark.parametrize("last", [100_000, 5_184_000, 40_000_000, -900])
def test_typed_durations_and_their_text_stand_for_each_other(api, last):
    seconds = [600, 4_000, last]
    frame = pd.DataFrame({"t": pd.to_timedelta(seconds, "s"), "y": seconds})
    with xlsxwriter.Workbook(book := io.BytesIO()) as writer:
        sheet, elapsed = writer.add_worksheet(), writer.add_format({"num_format": "[h]:mm:ss"})
        sheet.write_row(0, 0, frame.columns)
        sheet.write_column(1, 0, [second / 86_400 for second in seconds], elapsed)
        sheet.write_column(1, 1, seconds)
    files = frame.to_parquet(), frame.to_csv(index=False).encode(), book.getvalue()
    for trained in files:
        model = api.fit(trained)
        for file in files:
            assert api.predict(model, file) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("start", "spellings"),
    [
        ("2023-04-01", "2023Q2|2023-Q2|2023 q2|Q2 2023|Q2/2023|Q2'23|2Q23|23Q2|Q2 FY23|FY2023 Q2"),
        ("2023-04-01", "2nd quarter 2023|2023 Qtr 2|T2 2023|2023K2|2023M04|2023m4"),
        ("2023-07-01", "2023 H2|H2 2023|2H23|2023-S2"),
        ("2023-01-30", "2023-W05|2023W05|2023w5|W05 2023|Week 5, 2023"),
        ("2023-01-01", "FY2023|FY23|FY 2023/24"),
    ],
)
def test_a_period_is_its_first_day(start, spellings):
    for text in spellings.split("|"):
        result = column([text, text.replace("23", "21")], features=["a"])
        assert values(result)[:1] == values(result.replay(f'a\n"{text}"\n')) == days(start)


def test_quarters_order_the_rows_and_are_read_from_a_file_of_one_column():
    data = {"q": ["Q4 2022", "Q1 2023"] * 2, "y": [1, 2, 3, 4]}
    result = fit(data, Roles(time="q"), Purpose(in_time=True), target="y")
    assert values(result.replay("q\nQ2 2023\nQ3 2023\n")) == days("2023-04", "2023-07")


@pytest.mark.parametrize("form", ["%d-%b-%y", "%m/%d/%y", "%d.%m.%y %H:%M"])
@pytest.mark.parametrize("years", [(1962, 1975), (1935, 2004), (1950, 1966), (2015, 2024)])
@pytest.mark.parametrize("month", [1, 5])
def test_two_digit_years_lie_together(form, years, month):
    dates = [date(year, month, 20) for year in range(years[0] - 1, years[1] + 2)]
    first, *texts, last = (own.strftime(form) for own in dates)
    for options in ({}, {"date_format": form}):
        if "%m/" in form or "%b" in form or options:
            result = column(texts, features=["a"], **options)
            assert values(result) == days(*dates[1:-1])
            later = result.replay({"a": [first, last]}, **options)
            assert values(later) == days(dates[0], dates[-1])


def test_the_century_can_be_named():
    result = column(["1/2/30", "1/2/45"], features=["a"], date_format="%d/%m/%y from 2000")
    assert values(result) == days("2030-02-01", "2045-02-01")
    assert values(column(["Q1 68", "Q1 70"], features=["a"])) == days("1968", "1970")


@given(st.integers(1930, 2020), st.lists(st.integers(0, 40), min_size=1))
def test_past_years_that_lie_close_are_found_again(first, steps):
    years = np.minimum(first + 10 + np.array(steps), 2026).tolist()
    assert span_of({year % 100 for year in years}, 2026) == (min(years), max(years))
