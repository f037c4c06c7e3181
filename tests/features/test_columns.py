"""How columns are understood: codes, spellings, booleans, zones and identifiers."""

import io

import numpy as np
import pandas as pd
import pytest

from leastwise.core.errors import InvalidData, InvalidRequest
from leastwise.features.infer.preview import preview
from leastwise.features.options import Purpose, Roles, TableOptions
from tests.driver import codes
from tests.tables.helpers import fit, table_of

UNEXPANDED = Purpose(expanded=False, unexpanded=True, impute=True)


def parquet(data):
    pd.DataFrame(data).to_parquet(file := io.BytesIO())
    return file.getvalue()


def csv(data):
    return pd.DataFrame(data).to_csv(index=False).encode()


@pytest.mark.parametrize("write", [csv, parquet, None])
@pytest.mark.parametrize(
    "pair", [("0117", "117"), ("3.1", "3.10"), ("1e3", "1000"), (2**62 + 1, 2**62 + 2)]
)
def test_a_code_keeps_its_text(api, pair, write):
    def sent(data):
        return ((), {"data": data}) if write is None else ((write(data),), {})

    file, rows = sent({"g": [*pair, *pair], "y": [1, 9, 2, 10]})
    model = api.fit(*file, **rows, target="y", categorical=["g"])
    file, rows = sent({"g": [*pair[::-1]]})
    assert api.predict(model, *file, **rows) == pytest.approx([9.5, 1.5])
    grouped = fit(
        {"g": [*pair, *pair], "x": [1, 2, 3, 4], "y": [1] * 4}, Roles(groups="g"), target="y"
    )
    assert len(set(grouped.groups)) == 2


def test_a_number_names_the_one_level_of_its_value_and_text_only_its_own():
    model = fit("g,y\n0117,1\n1,2\n2.50,3\n", categorical=["g"])
    assert model.terms == ["g=2.50", "g=0117"]
    assert model.replay({"g": [1, 1.0, "1", "1.0", 117, 2.5]}).rows == [[0, 0]] * 4 + [
        [0, 1],
        [1, 0],
    ]
    assert model.replay({"g": ["117", "01"]}, unseen="null").rows == [None, None]


NOISE = np.tile([-0.2, 0.1, 0, 0.2, -0.1], 2)


@pytest.mark.parametrize("spellings", [("AA", "Aa"), ("mW", "MW"), ("é", "É")])
def test_spellings_are_merged_unless_their_targets_differ(api, spellings):
    levels = [level for level in (*spellings, "other") for _ in NOISE]
    alike = {"g": levels, "y": np.concatenate([NOISE + 1, NOISE + 1.05, NOISE])}
    model = api.fit(data=alike, target="y")
    assert (len(model["terms"]), codes(model)) == (1, ["levels_merged"])
    assert all(repr(spelling) in model["notes"][0]["message"] for spelling in spellings)
    apart = {"g": levels, "y": np.concatenate([NOISE + 1, NOISE + 5, NOISE])}
    problem = api.refusal(data=apart, target="y")
    assert (problem["columns"], "letter_case" in problem["detail"]) == (["g"], True)
    for letter_case, means in {"keep": [1, 5], "ignore": [3, 3]}.items():
        model = api.fit(data=apart, target="y", letter_case=letter_case)
        assert api.predict(model, data={"g": spellings}) == pytest.approx(means)


def test_two_spellings_may_be_a_column_s_only_levels(api):
    data = {"g": ["AA"] * 10 + ["aa"] * 10, "y": np.concatenate([NOISE, NOISE + 50])}
    assert "letter_case" in api.refusal(data=data, target="y")["detail"]
    assert api.fit(data=data, target="y", letter_case="keep")["coefficients"] == pytest.approx([50])


def test_without_an_intercept_the_first_category_has_all_its_levels(api):
    data = {"g": list("aabbcc"), "h": list("uvuvuv"), "y": [10, 12, 20, 22, 30, 32]}
    model = api.fit(data=data, target="y", intercept=False)
    assert model["terms"] == ["g=a", "g=b", "g=c", "h=v"]
    assert model["coefficients"] == pytest.approx([10, 20, 30, 2])
    with_ones = api.fit(data={"one": [1] * 6} | data, target="y", intercept=False)
    assert with_ones["coefficients"] == pytest.approx([10, 10, 20, 2])


@pytest.mark.parametrize("trained", [[True, False], [1, 0], ["TRUE", "FALSE"]])
@pytest.mark.parametrize("asked", [[True, False], [1.0, 0.0], ["True", "0"]])
def test_booleans_and_ones_stand_for_each_other(api, trained, asked):
    model = api.fit(data={"b": trained * 2, "y": [5, 1, 6, 2]}, target="y")
    assert api.predict(model, data={"b": asked}) == pytest.approx([5.5, 1.5])


def test_a_boolean_is_no_measurement():
    with pytest.raises(InvalidData, match="'true', which is not a number"):
        fit({"x": [0, 3, 7], "y": [1, 2, 3]}, target="y").replay({"x": [True]})


@pytest.mark.parametrize(
    "cells",
    [
        ["4"] * 40 + list("AFRAFR"),
        ["4"] * 30 + ["F"] * 3,
        list("1231231231" * 4 + "XYXY"),
        ["0", "1", "2", "3+"] * 9,
        [f"{y} Q{q}" for y in range(2000, 2005) for q in "1234"] * 2,
    ],
)
def test_a_few_codes_are_a_category_though_most_are_digits(cells):
    result = fit({"code": cells, "y": list(range(len(cells)))}, target="y")
    assert result.blueprint.columns[0].levels == sorted(set(cells))


@pytest.mark.parametrize("cells", [[*"12345" * 9, "oops"], [*"4" * 30, "x"], [1.5, 2, *"AB"] * 30])
def test_stray_words_among_measurements_are_refused(cells):
    with pytest.raises(InvalidData, match="not a number"):
        fit({"x": cells, "y": list(range(len(cells)))}, target="y")


def times(*suffixes):
    return {"t": [f"2024-03-0{day}T0{day}:00:00{suffix}" for day, suffix in enumerate(suffixes, 1)]}


def timed(*suffixes, purpose=None, **options):
    data = times(*suffixes) | {"y": list(range(len(suffixes)))}
    return fit(data, None, purpose or Purpose(), target="y", **(options or {"features": ["t"]}))


def test_times_with_and_without_a_zone_are_never_mixed():
    with pytest.raises(InvalidData, match="with a zone and times without"):
        timed("Z", "")
    with pytest.raises(InvalidData, match="model's had none"):
        timed("", "").replay(times("+09:00"))
    with pytest.raises(InvalidData, match="model's had one"):
        timed("Z", "Z").replay(times(""))
    with pytest.raises(InvalidData, match="model's had none"):
        timed("", "").replay(parquet({"t": pd.to_datetime(["2024-03-01 12:00"], utc=True)}))
    assert timed("Z", "Z").replay({"t": ["1970-01-03"]}).rows == [[2]]


def test_a_line_follows_the_instant_and_an_hour_the_local_clock():
    asked = {"t": ["1970-01-02T02:00:00+01:00", "1970-01-02T01:00:00Z"]}
    assert timed("+01:00", "+01:00").replay(asked).rows == [[25 / 24]] * 2
    assert timed("+01:00", "+01:00", formula="y ~ hour(t)").replay(asked).rows == [[1], [1]]
    assert timed("Z", "Z", formula="y ~ hour(t)").replay(asked).rows == [[0], [0]]
    curved = timed("+01:00", "+02:00", purpose=UNEXPANDED)
    assert curved.replay({"t": asked["t"][:1]}).x[0, 0] == pytest.approx(26 / 24)
    with pytest.raises(InvalidData, match="local offset"):
        curved.replay(asked)


COUNT = list(range(1, 13))


@pytest.mark.parametrize(
    ("name", "cells", "is_feature"),
    [
        ("No", COUNT, False),
        ("Sample No", [*COUNT[:-1], 14], False),
        ("record", [n + 500 for n in COUNT[::-1]], False),
        ("id", [*COUNT[:-1], 3], False),
        ("order_id", [n * 977 for n in (*COUNT[:-2], 1, 2)], False),
        ("NO", [n * 1.7 for n in COUNT], True),
        ("NO", [n * n for n in COUNT], True),
        ("number", [1, 2, 3] * 4, True),
        ("year", [n + 2000 for n in COUNT], True),
    ],
)
def test_counters_and_identifiers_stay_out(name, cells, is_feature):
    result = fit({name: cells, "x": COUNT, "y": COUNT}, target="y")
    assert (name in result.terms) == is_feature


def test_notes_name_the_default_target_and_the_groups(api):
    model = api.fit(b"shop,x,depth\na,1,1\na,2,3\nb,3,4\nb,4,4\nc,5,7\nc,7,8\n", groups="shop")
    assert codes(model)[:2] == ["default_target", "column_left_out"]
    assert (
        "'depth'" in model["notes"][0]["message"],
        "'shop'" in model["notes"][1]["message"],
    ) == (True, True)


def test_the_preview_reads_cells_as_a_fit_does():
    options = TableOptions(not_na=["NA"])
    columns, _ = preview(
        table_of("region,y\nNA,1\nNA,2\nNA,3\nEU,4\n", options), options, Purpose()
    )
    assert (columns[0].kind, columns[0].first) == ("category", ["NA"] * 3)


def test_the_time_of_each_row_is_known_whether_or_not_it_is_a_feature():
    data = {"day": ["13/01/1970", "02/01/1970", None], "x": [1, 2, 3], "y": [1, 2, 3]}
    for roles, options, terms in [
        (Roles(time="day"), {}, ["day", "x"]),
        (Roles(time="day"), {"exclude": ["day"]}, ["x"]),
        (Roles(), {}, ["x"]),
        (Roles(), {"features": ["x"]}, ["x"]),
    ]:
        result = fit(data, roles, Purpose(in_time=True), target="y", **options)
        batch = next(iter(result.encoded.batches))
        assert (result.terms, batch.roles["time"][batch.usable].tolist()) == (terms, [12, 1])
    with pytest.raises(InvalidRequest, match="any of 'day', 'due'"):
        fit(data | {"due": data["day"]}, None, Purpose(in_time=True), target="y")


def test_numeric_and_dates_say_how_a_column_is_read(api):
    rows = [f"{i},{i + 1}.3.2024 kl. 10,{3 * i + (i * i) % 5}" for i in range(12)]
    file = {"content": "\n".join(["id,when,y", *rows]), "headers": {"Content-Type": "text/csv"}}

    def fit(**options):
        return api.post("/v1/models", params={"method": "ridge", **options}, **file).json()

    assert fit(numeric="id")["terms"] == ["id"]
    assert fit(dates="when", date_format="%d.%m.%Y kl. %H")["terms"] == ["when"]
    assert "Row 1 of 'when'" in fit(numeric="when")["detail"]
    assert "`date_format`" in fit(dates="when")["detail"]
    assert "both a number and a category" in fit(numeric="id", categorical="id")["detail"]


def test_a_preview_shows_codes_as_they_were_written():
    options = TableOptions()
    table = table_of("zip,y\n" + "01060,1.50\n02110,2\n,3\n" * 4, options)
    (codes, target), _ = preview(table, options, Purpose())
    assert (codes.kind, codes.first) == ("category", ["01060", "02110", ""])
    assert target.first == ["1.5", "2", "3"]
