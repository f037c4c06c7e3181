import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leastwise.core.errors import InvalidData, LeastwiseError
from tests.tables.helpers import fit

CITIES = ["Oslo", "Tromsø", "New York", "Rome, Lazio", 'The "Hague"', "a;b"]

rows = st.lists(
    st.tuples(
        st.integers(-(10**8), 10**8).map(lambda n: n / 100),
        st.sampled_from(CITIES),
        st.none() | st.integers(0, 9),
        st.integers(-999, 999),
    ),
    max_size=50,
).map(lambda more: [(1234.5, "Oslo", 1, 7), (0.25, "Tromsø", 2, 3), *more])


@st.composite
def dialects(draw):
    choose = lambda *options: draw(st.sampled_from(options))  # noqa: E731
    delimiter, decimal = choose(",", ";", "\t", "|", " "), choose(".", ",")
    thousands = choose("", "'", "\u00a0", "," if decimal == "." else ".")
    na = choose("NA", "n/a", "?", "NaN", "-", *([""] if delimiter != " " else []))
    quoting, ending = choose(csv.QUOTE_MINIMAL, csv.QUOTE_ALL), choose("\n", "\r\n", "\r")
    above = choose([], ["# saved by hand"], ["Report", ""], ["", "# one", "# two, or three"])
    trailing = choose([], [""]) if delimiter != " " else []
    separator = delimiter + choose("", " ")
    blank, below = choose([], [""], ["  "]), choose([], [""], ["", "", ""])
    encoding, case = choose("utf-8", "utf-8-sig", "utf-16", "cp1252"), choose(str, str.upper)

    def cell(value):
        if isinstance(value, float):
            value = f"{value:,}".translate({ord(","): thousands, ord("."): decimal})
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerow([value, "x"])
        return text.getvalue().rsplit(delimiter, 1)[0]

    def write(table):
        table = [map(case, ["area", "city", "rooms", "price"]), *table]
        lines = [
            separator.join([*(cell(na if v is None else v) for v in row), *trailing])
            for row in table
        ]
        return ending.join([*above, *lines[:2], *blank, *lines[2:], *below]).encode(encoding)

    return write


@given(rows, dialects())
def test_one_table_in_any_dialect_gives_one_result(table, write):
    options = {"target": "price", "features": ["area", "city", "rooms"]}
    columns = zip(["area", "city", "rooms", "price"], zip(*table, strict=True), strict=True)
    expected = fit({name: list(cells) for name, cells in columns}, **options)
    result = fit(write(table), **options)
    assert [term.lower() for term in result.terms] == [term.lower() for term in expected.terms]
    assert result.rows == expected.rows
    assert result.y.tolist() == expected.y.tolist()


@pytest.mark.parametrize(
    ("text", "terms", "x", "codes"),
    [
        ("1\t2\n3\t5\n", ["x0"], [[1], [3]], ["no_header"]),
        ("1,5;2,5\n3,5;5\n", ["x0"], [[1.5], [3.5]], ["no_header"]),
        ("   a    y\n 1.5    2\n10.5   -3\n", ["a"], [[1.5], [10.5]], []),
        ("# a y\n1 2\n3 5\n", ["a"], [[1], [3]], []),
        ("# a,y\n1,2\n3,5\n", ["a"], [[1], [3]], []),
        ("a,y\n1,2\n# a remark\n3,5\n", ["a"], [[1], [3]], []),
        ("sep=;\na;y\n1;2\n3;5\n", ["a"], [[1], [3]], ["lines_skipped"]),
        ("```csv\na,y\n1,2\n3,5\n```\n", ["a"], [[1], [3]], ["lines_skipped"]),
        ("Made by,Ann\n\na,y\n1,2\n3,5\n", ["a"], [[1], [3]], ["lines_skipped"]),
        ("Sales,,\na,b,y\n1,2,3\n4,5,7\n", ["a", "b"], [[1, 2], [4, 5]], ["lines_skipped"]),
        ("a,y,\n1,2\n3,5\n", ["a"], [[1], [3]], []),
        ("a,y\n1,2,\n3,5,\n", ["a"], [[1], [3]], []),
        ("a,y\n1,2\n3,5\n,\n,\n", ["a"], [[1], [3]], ["lines_skipped"]),
        ("a,y\n1,2\n,\n3,5\n", ["a"], [[1], None, [3]], ["rows_dropped"]),
        (",2\n1,2\n3,5\n", ["x0"], [None, [1], [3]], ["no_header", "rows_dropped"]),
        ('"a" "y"\n"1" 7 2\n"2" 9 5\n', ["a"], [[7], [9]], ["column_left_out"]),
        (",a,y\n0,7,2\n1,9,5\n", ["a"], [[7], [9]], ["column_left_out"]),
        ("2019,2020\n1.5,2\n3,5\n", ["2019"], [[1.5], [3]], ["numeric_header"]),
        ("2019,2020\n2001,2005\n", ["x0"], [[2019], [2001]], ["no_header"]),
        ("0,1,2\n.5,.5,.5\n", ["0", "1"], [[0.5, 0.5]], ["numeric_header"]),
        ("1o,2,3\n4,5,6\n", ["1o", "2"], [[4, 5]], ["numeric_header"]),
        ('a,y\n"1,234",2\n"5,678.5",3\n', ["a"], [[1234], [5678.5]], ["thousands_separator"]),
        ("a;y\n1.234;2,5\n7;3\n", ["a"], [[1234], [7]], ["thousands_separator"]),
        ("a,y\n1.234,2\n−7,3\n", ["a"], [[1.234], [-7]], []),
        ('a,y\n5" pipe,2\n6" pipe,3\n', ['a=6" pipe'], [[0], [1]], []),
        ('a,y\n"two\nlines",2\none,3\n', ["a=two lines"], [[1], [0]], []),
        ("a,y\n#f00,2\n#0f0,3\n", ["a=#f00"], [[1], [0]], []),
    ],
)
def test_layouts(text, terms, x, codes):
    result = fit(text)
    assert (result.terms, result.rows, result.codes) == (terms, x, codes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,y\n", "no rows"),
        ('a,y\n"1,234",2\n"2,345",3\n', "Row 1 of 'a' is '1,234'.*two ways.*`decimal`"),
        ("a;y\n7;2\n1.234;3\n", "Row 2 of 'a' is '1.234'.*two ways.*`decimal`"),
        ("a;y\n1.5;2.5\n1,5;3.5\n", "Row 2 of 'a'.*another decimal mark"),
        ("a,y\n5 kg,2\n7 kg,3\n", "Row 1 of 'a' is '5 kg'.*units"),
        ("a,b,y\n1,2,3\n4,5,6\n7,8", "Row 3 has 2 fields.*cut short"),
        ("a,y\n1,2\n\n3,4,5\n6,7\n", "Row 2 has 3 fields"),
        ("a,y\n1,2,5\n2,3,7\n", "Row 1 has 3 fields.*decimal commas"),
        ('y,a\n1,u\n2,"v\n3,u\n', "Row 2 opens a quote"),
        ("a,a,y\n1,2,3\n", "More than one column is named 'a'"),
        ("a,y\n1,2\n1e999,3\n", "Row 2 of 'a' is infinite"),
        ("a,y\nfoo,bar\n1,2\n3,4\n", "Row 1 of 'a' is 'foo'"),
        ("n,a,y\nu,1,2\nv,2,3\nu,4,4\nTotal,7,9\n", "Row 4 holds the totals"),
        ("y\n1\n2\n", "no column to predict 'y' from.*`delimiter`"),
        ('{"x": [1]}', "JSON"),
        (b"\x1f\x8b\x08\0", "gzip"),
        (bytes(range(256)) * 4, "not Parquet, Arrow, a workbook, or text"),
        ("a,y\n1,2\n".encode("utf-16-le"), "`encoding`"),
        pytest.param(b"1," * 3_000_000, "longer than", id="one endless row"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(text, message):
    with pytest.raises(InvalidData, match=message):
        fit(text)


@pytest.mark.parametrize(
    ("text", "options", "terms", "x"),
    [
        ("a\ty\n1,234\t2\n", {"decimal": ","}, ["a"], [[1.234]]),
        ("a\ty\n1,234\t2\n", {"decimal": "."}, ["a"], [[1234]]),
        ("a\ty\n1.234\t2\n", {"decimal": ","}, ["a"], [[1234]]),
        ("7,8\n1,2\n", {"header": True}, ["7"], [[1]]),
        ("2019,2020\n1,2\n", {"header": False}, ["x0"], [[2019], [1]]),
        ("a:y\n1:2\n", {"delimiter": ":"}, ["a"], [[1]]),
        ("цена,y\n1,2\n".encode("cp1251"), {"encoding": "cp1251"}, ["цена"], [[1]]),
        ("a,y\n1,2\n-999.0,3\nx,4\n", {"na": ["-999", "X"]}, ["a"], None),
    ],
)
def test_options_settle_how_a_file_is_read(text, options, terms, x):
    result = fit(text, features=terms, **options)
    assert (result.terms, result.rows) == (terms, x or [[1], None, None])


@pytest.mark.parametrize("name", ["°C", "größe", "é", "naïve café", "€", "µm²", "Ærø", "“a”"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("end", ["", "\n"])
def test_short_files_keep_their_accents(name, encoding, end):
    result = fit(f"{name},y\n1,2\n3,5{end}".encode(encoding))
    assert (result.terms, result.codes) == ([name], [] if encoding == "utf-8" else ["not_utf8"])


def test_a_row_of_units_is_not_data():
    result = fit("a,y\nm,kg\n1,2\n3,4\n")
    assert (result.terms, result.rows) == (["a"], [[1], [3]])


@pytest.mark.parametrize("cell", ["{}", "{} "])
def test_numbers_are_correctly_rounded(cell):
    rng = np.random.default_rng(0)
    texts = [f"{v:.25e}" for v in rng.normal(size=300) * 10.0 ** rng.integers(-300, 300, 300)]
    texts += ["9007199254740993", "2.2250738585072011e-308", "1.00000000000000011102230246251566"]
    result = fit("a,y\n" + "".join(f"{cell.format(text)},1\n" for text in texts))
    assert result.x[:, 0].tolist() == [float(text) for text in texts]


PARTS = [*',;\t "#\n\n\r.-', "1", "2.5", "a", "y", "NA", "é", "\0", "2020-01-02"]


@given(st.lists(st.sampled_from(PARTS), max_size=40).map("".join))
def test_any_text_gives_a_table_or_a_reason(text):
    cause = None
    try:
        result = fit(text)
        assert np.isfinite(result.x[result.predictable]).all()
    except LeastwiseError as error:
        cause = error.__cause__
    assert cause is None  # no library's failure had to be covered for
