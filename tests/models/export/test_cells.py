"""A query reads a cell as the service does, or stops with an error that names the column."""

import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from leastwise.export.spellings import STABLE

DAYS = pd.to_datetime("2019-12-28 07:05") + pd.to_timedelta(np.arange(12) * 71_873, "min")
AMOUNTS = [0.5, 12.25, 980, 1_234.5, 56_789.75, 1_234_567.5, 3, 7]


def written(template, swap=False):
    marks = str.maketrans(",.", ".,") if swap else {}
    return [template.format(amount).translate(marks) for amount in AMOUNTS]


def dated(form):
    return list(DAYS.strftime(form))


def fitted(api, cells, name="the cells", **options):
    """Fit a model in which each different cell has its own prediction."""
    frame = pd.DataFrame({name: cells * 3, "z": np.arange(3 * len(cells)) ** 2 % 7})
    y = (np.arange(len(frame)) % len(cells)) ** 2 + frame["z"]
    file = frame.assign(y=y).to_csv(index=False).encode()
    options = {"method": "ridge", "lambda": 0.01, "missing": "impute"} | options
    model = api.fit(file, target="y", features=[name, "z"], **options)
    return model, frame, api.predict(model, file)


LEVELS = {"categorical": "the cells"}
FOLDED = {"letter_case": "ignore"}
PARTS = {"date_parts": True}
READ = {
    "money": ([*written("${:,.2f}"), "($1,200.00)", "-$3.50", "$-"], {}),
    "a currency's code": (written("{:,.2f} EUR"), {}),
    "percentages": ([*written("{:.1f}%"), "-2 %"], {}),
    "decimal commas": ([*written("{:,.2f}\xa0€", swap=True), "1\u202f000,5 €"], {}),
    "exponents and minus": (["1e3", "−2.5", "+.5", " 7 ", "4.", "1E-2"], {}),
    "missing numbers": (["1", "2", "5", "#DIV/0!", "n/a", "-", "None", "NaN", None], {}),
    "the model's na": (["1", "2", "5", "unknown", "-999", "-999.0"], {"na": ["Unknown", "-999"]}),
    "an na like a step's name": (["1", "2", "5", "a lw1_text"], {"na": "a lw1_text"}),
    "thousands and millions": (["52K", "1.2M", "950", "7 k", "3bn"], {}),
    "minutes and seconds": ([f"{at * 7 // 3}:{at * 17 % 60:02}" for at in range(15)], {}),
    "hours": ([*(f"{2 * at}:04:{at * 17 % 60:02}" for at in range(15)), "0:12:59.5"], {}),
    "day first": ([*dated("%d/%m/%Y"), "#N/A", "-"], PARTS),
    "month first, with a time": (dated("%-m/%-d/%Y %-I:%M:%S %p"), PARTS),
    "named months": (dated("%B %-d, %Y"), PARTS),
    "two-digit years": ([f"20-Oct-{year}" for year in range(62, 76)], {}),
    "packed": (dated("%Y%m%d"), {"dates": "the cells"}),
    "months": (dated("%Y-%m"), {}),
    "quarters": ([f"{2018 + at // 4}Q{at % 4 + 1}" for at in range(12)], {}),
    "a format of the user's": (dated("%Y-%d-%m"), {"date_format": "%Y-%d-%m"}),
    "offsets": (dated("%Y-%m-%dT%H:%M:%S+0200") + dated("%Y-%m-%d %H:%M:%S.25-03:30"), PARTS),
    "UTC": (dated("%Y-%m-%d %H:%M:%S UTC"), PARTS),
    "accents": (["Émile", "E\u0301mile", "ÉMILE", "émile", "Zoë", "Zoe\u0308", "Zoe"], FOLDED),
    "other scripts": (["Москва", "МОСКВА", "Straße", "STRASSE", "ΟΔΟΣ", "οδος", "東京"], FOLDED),
    "spaces": (["a b", "a\u3000b", "a\u202f b", "\u2003c\t", "c\u200b", "d"], {}),
    "missing levels": (["a", "b", "#DIV/0!", "N/A", "None", "?", None, "x"], {"na": "X"}),
    "not_na": (["EU", "NA", "AS", None], {"not_na": "NA"}),
    "kept case": (["Aa", "AA", "aa", "É", "é", "TRUE", "NULL"], {"letter_case": "keep"}),
    "codes": (["0117", "117", "3.10", "3.1", "2.0", "2"], LEVELS),
}


@pytest.mark.parametrize("kind", READ)
def test_the_training_table_as_text(api, database, kind):
    cells, options = READ[kind]
    model, frame, expected = fitted(api, cells, **options)
    assert ("the cells" in model["terms"]) == (list(READ).index(kind) < list(READ).index("accents"))
    assert_allclose(database.predict(model, frame), expected, rtol=1e-9, atol=1e-9)


TYPED = {
    "DECIMAL levels": (["0.5", "2", "10", "1.25"], "DECIMAL(9, 2)", LEVELS),
    "levels with zeros": (["0.50", "2.00", "0117"], "DECIMAL(9, 3)", LEVELS),
    "long codes": (["9007199254740993", "9007199254740995", "7"], "BIGINT", LEVELS),
    "float32 levels": (["0.1", "0.7", "3"], "REAL", LEVELS),
    "dates": (dated("%Y-%m-%d"), "DATE", PARTS),
    "instants": (dated("%Y-%m-%d %H:%M:%S+02:00"), "TIMESTAMPTZ", {}),
    "times in UTC": (dated("%Y-%m-%dT%H:%M:%SZ"), "TIMESTAMPTZ", PARTS),
}


@pytest.mark.parametrize("kind", TYPED)
def test_the_training_table_typed(api, database, kind):
    cells, sql_type, options = TYPED[kind]
    model, frame, expected = fitted(api, cells, **options)
    found = database.predict(model, frame, types={"the cells": sql_type})
    assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_yes_and_no_may_be_booleans(api, database):
    if database.dialect != "sqlite":  # which has none
        model, frame, expected = fitted(api, ["Yes", "No", None])
        assert_allclose(database.predict(model, frame, types={"the cells": "BOOLEAN"}), expected)


def test_a_typed_infinity_may_be_a_gap(api, database):
    model, *_ = fitted(api, ["1", "2", "5", "inf"], na="inf")
    rows = pd.DataFrame({"the cells": ["1e999" if database.dialect == "sqlite" else "inf"], "z": 0})
    found = database.predict(model, rows, types={"the cells": "DOUBLE PRECISION"})
    assert_allclose(found, api.predict(model, b"the cells,z\n,0\n"))


def test_minutes_that_a_database_took_for_hours_stop_the_query(api, database):
    if database.dialect != "sqlite":  # which keeps the text
        model, frame, _ = fitted(api, READ["minutes and seconds"][0])
        with pytest.raises(Exception, match="the cells"):
            database.predict(model, frame[2:4], types={"the cells": "TIME"})


def test_typed_cells_do_not_follow_the_training_file(api, database):
    model, frame, expected = fitted(api, ["1,234", "0,5", "2,125"], decimal=",")
    found = database.predict(model, frame.assign(**{"the cells": [1.234, 0.5, 2.125] * 3}))
    assert_allclose(found, expected)
    model, frame, expected = fitted(api, dated("%d.%m.%Y"))
    found = database.predict(model, frame.assign(**{"the cells": [*DAYS.normalize()] * 3}))
    assert_allclose(found, expected)


REFUSED = {
    "numbers": (
        ["1", "2", "5"],
        ["3 kg", "1,234", "1,5", "12,34.5", "1 2", "5$$", "inf", "1e", "--5", "(5)", "52K", "0x1"],
    ),
    "decimal commas": (["1,5", "2,25", "5"], ["1.5", "1,2,3"]),
    "dates": (
        dated("%d/%m/%Y"),
        ["30/02/2020", "01/13/2020", "1/2/20", "45000", "2020-01-01 25:00", "2020-01-01T10:00Z"],
    ),
    "zoned times": (dated("%Y-%m-%dT%H:%M+01:00"), ["2020-01-01 10:00", "2020-01-01T10:00 CET"]),
    "levels": (["ab", "fi"], ["ａｂ", "ﬁ"]),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_other_cells_stop_the_query(api, database, kind):
    cells, others = REFUSED[kind]
    model, *_ = fitted(api, cells)
    for cell in others:
        with pytest.raises(Exception, match=f"the cells.*{re.escape(cell)}"):
            database.predict(model, pd.DataFrame({"the cells": [cell], "z": 0.0}))


@pytest.mark.parametrize(
    ("trained", "same", "other"),
    [
        ("${}", "USD 2", "2 €"),
        ("{} EUR", "€2", "2%"),
        ("{}%", "0.02", "$2"),
        ("${}K", "$2K", "€2K"),
    ],
)
def test_new_rows_must_be_in_the_unit_of_the_fit(api, database, trained, same, other):
    cells = [trained.format(amount) for amount in (1, 2, 5)]
    model, frame, expected = fitted(api, cells, numeric="the cells")
    model = api.post("/v1/models/import", json=api.read(model, "export")).json()
    alike, unlike = (frame[1:2].assign(**{"the cells": cell}) for cell in (same, other))
    assert_allclose(api.predict(model, data=alike.to_dict("records")), expected[1:2])
    assert_allclose(database.predict(model, alike), expected[1:2])
    with pytest.raises(Exception, match="the cells"):
        database.predict(model, unlike)
    for action in ("predict", "evaluate", "update"):
        rows = unlike.assign(y=1).to_csv(index=False).encode()
        assert "was fitted on" in api.refusal(f"/v1/models/{model['id']}/{action}", rows)["detail"]


@pytest.mark.parametrize(
    ("cells", "typed", "options"),
    [
        (["3.1", "3.10", "4"], [3.1], LEVELS),
        (["on", "off"], [True], {}),
        (["2024-01-01T10:00", "2024-02-01T10:00"], pd.to_datetime(["2024-01-01 10:00"]), LEVELS),
        (["1", "2", "5"], [0.0], {"formula": "y ~ log(`the cells`) + z"}),
    ],
)
def test_a_typed_cell_without_one_meaning_stops_the_query(api, database, cells, typed, options):
    frame = pd.DataFrame({"the cells": cells * 3, "z": np.sin(np.arange(3 * len(cells)))})
    file = frame.assign(y=np.cos(frame.index)).to_csv(index=False).encode()
    model = api.fit(file, target="y", missing="impute", **options)
    with pytest.raises(Exception, match="the cells"):
        database.predict(model, pd.DataFrame({"the cells": typed, "z": 0.0}))


def test_a_session_in_another_zone_stops_a_model_of_local_hours(api, database):
    model, frame, expected = fitted(api, dated("%Y-%m-%d %H:%M:%S+02:00"), **PARTS)
    if database.dialect == "sqlite":  # which keeps the text
        assert_allclose(database.predict(model, frame), expected)
        return
    with pytest.raises(Exception, match="the cells"):
        database.predict(model, frame, types={"the cells": "TIMESTAMPTZ"})


def test_new_levels_in_any_common_script_are_unseen(api, database):
    model, *_ = fitted(api, ["Oslo", "Émile"])
    database.assert_agrees(model, pd.DataFrame({"the cells": ["Örebro", "Évry", "Київ"], "z": 0.0}))


@pytest.mark.parametrize("name", ["floor  area", "floor\u00a0area", "floor\narea"])
def test_a_header_is_found_as_it_was_written(api, database, name):
    model, frame, expected = fitted(api, ["1", "2", "5"], name)
    assert_allclose(database.predict(model, frame), expected)


def test_the_stable_characters_are_left_alone_by_unicode():
    stable = re.findall(f"[{STABLE}]", "".join(map(chr, range(0x10000))))
    assert [own for own in stable if unicodedata.normalize("NFKC", own) != own] == []
    assert not any(map(unicodedata.combining, stable))


PIECES = {
    "money": [*"0123456789" * 2, *",.-+ ()%$€eE'", "000", ",000", "kr", "NA"],
    "decimal commas": [*"0123456789" * 2, *",.-+ %€", ".000", "\u00a0000"],
    "thousands and millions": [*"0123456789", *".-$ kKmMB", "bn"],
    "hours": [*"0123456789", *":.-", ":05", ":30", ":75"],
    "day first": [*"0123/-. :TZ", "12", "29", "2020", " 10:30", " pm", "Q1"],
    "offsets": [*"0123-+:. Z", "+01", ":00", " UTC", "pm"],
    "other scripts": [*"сССßsSςσΣİıｓ \u00a0\u0301\u200b", "ſ", ".0"],
}


@pytest.mark.parametrize("kind", PIECES)
def test_no_changed_cell_gets_another_number_than_the_services(api, database, kind):
    cells, options = READ[kind]
    model, frame, _ = fitted(api, cells, **options)
    query, rng, compared = database.query(model), np.random.default_rng(0), 0
    for _ in range(40):
        cell = str(rng.choice([own for own in cells if own]))
        at = int(rng.integers(len(cell) + 1))
        cell = cell[:at] + str(rng.choice(PIECES[kind])) + cell[at + int(rng.integers(3)) :]
        row = pd.DataFrame({"the cells": [cell], "z": 0})
        database.load(row, "rows", {})
        try:
            (*_, found), fault = database.connection.execute(query).fetchall()[0], ""
        except Exception as error:
            found, fault = None, str(error)
        if found is None:
            assert "the cells" in fault
            continue
        file = pd.concat([row, frame]).to_csv(index=False).encode()
        answer = api.send_rows(f"/v1/models/{model['id']}/predict", file)
        if answer.is_success:
            assert_allclose(found, answer.json()["predictions"][0], rtol=1e-9, err_msg=cell)
            compared += 1
    assert compared
