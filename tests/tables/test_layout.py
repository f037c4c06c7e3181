"""Tables below settings, comments and units, as instruments and statistics programs export them."""

import pytest

from leastwise.core.errors import InvalidData, InvalidRequest
from tests.tables.helpers import fit, workbook

VALUES = [[1, 2, 3], [2, 1, 5], [3, 5, 6], [4, 4, 9], [5, 9, 9]]
FEATURES = [row[:2] for row in VALUES]


def lines(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def table(delimiter=",", above=(["t", "v", "y"],)):
    return lines([*above, *VALUES], delimiter)


SETTINGS = {
    "colons": "Export\n" + "".join(f"Setting {n} : {n}\n" for n in range(300)),
    "pairs": "".join(f"Key {n},{n}\n" for n in range(60)) + "Operator,Ann\n",
    "padded": "".join(f"Key {n},{n},\n" for n in range(60)) + ",,\n",
    "with units": "Gain,2,dB\nRate,5,Hz\nMode,fast,on\n\n",
    "sections": '[Header]\nName=5" disk\nDate=2024-01-02\n\n[Data]\n',
    "wider": "TOA5,station,CR1000,1234,CR1000.Std.22,CPU:p.CR1,5678,Table1\nSite,pier\n",
    "tabs": "Date\t2024-01-02\nTime\t10:00\nChannels\t3\n***End_of_Header***\n\n",
}


@pytest.mark.parametrize("delimiter", [",", "\t", ";", " "])
@pytest.mark.parametrize("kind", SETTINGS)
def test_settings_above_the_table(kind, delimiter):
    result = fit(SETTINGS[kind] + table(delimiter))
    assert (result.terms, result.rows) == (["t", "v"], FEATURES)
    assert "lines_skipped" in result.codes


@pytest.mark.parametrize("count", [1, 3, 100])
def test_settings_as_wide_as_the_table(count):
    above = [*[["Gain", 2]] * count, ["Mode", "fast"], ["nm", "abs"]]
    rows = [*above, [400, 0.1], [401, 0.3], [402, 0.4]]
    for file in (lines(rows), workbook(data=rows)):
        result = fit(file)
        assert (result.terms, result.rows) == (["nm"], [[400], [401], [402]])


def test_settings_above_a_table_without_names():
    result = fit(SETTINGS["colons"] + ">>>>Begin Data<<<<\n" + table("\t", ()))
    assert (result.terms, result.rows) == (["x0", "x1"], FEATURES)


@pytest.mark.parametrize(
    "text",
    [
        table() + table(),
        table() * 20 + lines([["t", "v", "w", "y"], *([*row, 1] for row in VALUES)]),
        "t,v,y\nfoo,2,3\nbar,2,3\n" + table(above=()),
        "t,v,y\n1,2\n2,3\n4,5\n" + table(above=()),
    ],
)
def test_rows_of_data_are_never_taken_for_settings(text):
    with pytest.raises(InvalidData, match="Row"):
        fit(text)


@pytest.mark.parametrize("codes", [["A", 4, 4, 1], ["A", "F", "K", 4, 1], ["x", "z", "z", 4, 1]])
def test_codes_among_new_rows_are_neither_units_nor_settings(codes):
    for names in (["g"], ["g", "h"]):
        data = dict.fromkeys(names, codes * 2) | {"y": list(range(2 * len(codes)))}
        model = fit(data, target="y", categorical=names)
        new = lines([names, *([code] * len(names) for code in codes)])
        assert model.replay(new).rows == model.rows[: len(codes)]


def test_skip_says_where_the_table_is():
    rows = [["a", "b", "c"], [7, 7, 7], [8, 8, 8], [], ["t", "v", "y"], *VALUES]
    for file in (lines(rows), workbook(data=rows)):
        assert fit(file, skip=4).rows == FEATURES
        with pytest.raises(InvalidData, match="skip"):
            fit(file, skip=99)


@pytest.mark.parametrize(
    "units",
    [
        [["s", "m/s", "K"]],
        [["[h]", "(furlongs)", ""]],
        [["seconds", "°C", "%"]],
        [["-", "kg m-3", "1"]],
        [["sec", "furlongs", "widgets"]],
        [["5s", "14n", "10n"]],
        [["TS", "degC", "mV"], ["", "Avg", "Smp"]],
        [["----", "----", "----"]],
    ],
)
def test_rows_of_units(units):
    above = [["t", "v", "y"], *units]
    files = table(",", above), SETTINGS["pairs"] + table("\t", above)
    for file in (*files, workbook(data=[*above, *VALUES])):
        result = fit(file)
        assert (result.terms, result.rows) == (["t", "v"], FEATURES)


@pytest.mark.parametrize(
    ("comments", "delimiter", "terms"),
    [
        ("# Logged by hand\n", " ", ["x0", "x1"]),
        ("# at the pier\n", " ", ["x0", "x1"]),
        ("# Pier sensor log\n", " ", ["x0", "x1"]),
        ("# units: SI only\n", " ", ["x0", "x1"]),
        ("# taken at sea, by the crew, in May\n", ",", ["x0", "x1"]),
        ("# raw sensor data\n# all values are preliminary\n", " ", ["x0", "x1"]),
        ("# Written 2024 May\n", " ", ["x0", "x1"]),
        ("# Author: A, B, C\n", ",", ["x0", "x1"]),
        ("// hello, world, again\nt,v,y\n", ",", ["t", "v"]),
        ("! a b\n! c d e\n", " ", ["x0", "x1"]),
        ("% fat,v,y\n", ",", ["% fat", "v"]),
        ("# Logged by hand\n# t v y\n", " ", ["t", "v"]),
        ("# from to cost\n", " ", ["from", "to"]),
        ("#t v y\n#s m/s K\n", " ", ["t", "v"]),
        ("# t,v,y\n# all values are preliminary\n", ",", ["t", "v"]),
        ("# of rooms,age,price\n", ",", ["# of rooms", "age"]),
    ],
)
def test_a_comment_holds_the_names_unless_it_is_a_sentence(comments, delimiter, terms):
    result = fit(comments + table(delimiter, ()))
    assert (result.terms, result.rows) == (terms, FEATURES)


def test_a_repeated_name_matters_only_where_it_is_used():
    text = lines([["q", "t", "q", "v", "y"], *([7, t, 8, v, y] for t, v, y in VALUES)])
    assert fit(text, exclude=["q"]).replay(text).rows == FEATURES
    for options in ({}, {"features": ["q"]}, {"features": ["t"], "target": "q"}):
        with pytest.raises(InvalidData, match="More than one column is named 'q'"):
            fit(text, **options)
    assert fit(text.replace("7,", ",").replace("8,", ",")).rows == FEATURES
    with pytest.raises(InvalidData, match="More than one column is named 't'"):
        fit(table()).replay("t,v,t\n1,2,3\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("end", ["6,1,1\0\0\0\n7,1,1\n", "6,\x001,1\n", "\0" * 64])
def test_zero_bytes_are_a_sign_of_damage(end, encoding):
    with pytest.raises(InvalidData, match="Line 502 holds zero bytes"):
        fit((table() + lines(VALUES) * 99 + end).encode(encoding))


def test_a_name_that_the_encoding_garbled():
    with pytest.raises(InvalidRequest, match="`encoding`"):
        fit(table(above=[["t", "v", "cena zł"]]).encode("cp1250"), target="cena zł")


@pytest.mark.parametrize("gap", [[[]], [["", "", ""]], [[], []]])
def test_units_below_a_blank_line(gap):
    above = [["t", "v", "y"], *gap, ["s", "m/s", "K"]]
    for file in (table(",", above), workbook(data=[*above, *VALUES])):
        assert (fit(file).terms, fit(file).rows) == (["t", "v"], FEATURES)
    titled = table(",", [["Site", "North", "Pier"], *gap, ["year", "month", "count"]])
    assert fit(titled).terms == ["year", "month"]


@pytest.mark.parametrize(
    ("above", "names"),
    [
        ([["Age", "Rate", ""], ["", "Speed", "Price"]], ["Age", "Rate Speed", "Rate Price"]),
        ([["A", "A", "B"], ["mean", "sd", "mean"]], ["A mean", "A sd", "B"]),
        ([["", "2022", "2023"], ["age", "pay", "pay"]], ["age", "2022 pay", "2023 pay"]),
        ([["t", "v", "y"], ["", "Response", "Open-Ended Response"]], ["t", "v", "y"]),
    ],
)
def test_names_in_two_rows(above, names):
    for file in (table(",", above), workbook(data=[*above, *VALUES])):
        result = fit(file)
        assert [*result.terms, result.blueprint.target] == names
        assert result.rows == result.replay(file).rows == FEATURES


def test_two_comments_that_could_each_be_the_names():
    text = "# time depth temp\n# Station North Pier\n" + table(" ", ())
    with pytest.raises(InvalidData, match="names could be") as caught:
        fit(text)
    found = [fit(text, **{fix.option: fix.value}) for fix in caught.value.fixes]
    assert [own.terms for own in found] == [["time", "depth"], ["Station", "North"], ["x0", "x1"]]
    assert all(own.rows == FEATURES for own in found)
    assert fit(text.replace("time depth", "t d")).terms == ["t", "d"]


@pytest.mark.parametrize(("plain", "remarked"), [(4, 1), (3, 6), (70, 3)])
def test_a_remark_after_the_last_rows_is_named(plain, remarked):
    prose = "Moor Top\nValues that were estimated carry no mark in this file at all.\nt v y\n"
    with pytest.raises(InvalidData, match=f"Row {plain + 1} has 4 fields.*remark"):
        fit(prose + "1 2 3\n" * plain + "4 5 6 Provisional\n" * remarked)
