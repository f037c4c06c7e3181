"""Merged cells, formulas and the older formats, written by the libraries that people use."""

import datetime as dt
import io
import struct
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
import xlwt

from leastwise.core.errors import InvalidData, LimitExceeded
from tests.tables.helpers import edited, fit, zipped

FRAME = pd.DataFrame(
    {
        "g": ["07", "07", "07", "7", "7"],
        "h": [1.5, 1.5, 2.5, 2.5, 1 / 3],
        "day": [dt.datetime(1970, 1, day) for day in range(2, 7)],
        "flag": [True, False, True, True, False],
        "y": [1, 2, 4, 5, 5],
    }
)
TERMS = ["g=7", "h", "day", "flag=true"]
ROWS = [[0, 1.5, 1, 1], [0, 1.5, 2, 0], [0, 2.5, 3, 1], [1, 2.5, 4, 1], [1, 1 / 3, 5, 0]]


def by_pandas(engine, **options):
    FRAME.set_index(["g", "h", "day"]).to_excel(file := io.BytesIO(), engine=engine, **options)
    return file.getvalue()


def by_xlwt(startrow=0, startcol=0):
    book = xlwt.Workbook()
    sheet, date = book.add_sheet("data"), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    for row, cells in enumerate([list(FRAME), *FRAME.astype(object).to_numpy()], startrow):
        for column, cell in enumerate(cells[row > startrow :], startcol + (row > startrow)):
            sheet.write(row, column, cell, *[date] * isinstance(cell, dt.datetime))
    sheet.write_merge(startrow + 1, startrow + 3, startcol, startcol, "07")
    sheet.write_merge(startrow + 4, startrow + 5, startcol, startcol, "7")
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("place", [{}, {"startrow": 3, "startcol": 2}])
@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter", "odf", "xlwt"])
def test_a_merged_cell_holds_for_all_its_rows(engine, place):
    file = by_xlwt(**place) if engine == "xlwt" else by_pandas(engine, **place)
    result = fit(file, features=list(FRAME)[:-1], categorical=["g"])
    assert (result.terms, result.rows, result.y.tolist()) == (TERMS, ROWS, [1, 2, 4, 5, 5])
    with pytest.raises(InvalidData, match="cut short"):
        fit(file[: len(file) // 2])


@pytest.mark.parametrize("unit", [None, "kg"])
def test_names_that_are_merged_over_two_rows(unit):
    book = openpyxl.Workbook()
    for cells in (["a", "y"], [None, unit], [1, 2], [3, 5]):
        book.active.append(cells)
    for span in ("A1:A2", "B1:B2")[: 1 if unit else 2]:
        book.active.merge_cells(span)
    book.save(file := io.BytesIO())
    assert fit(file.getvalue(), target="y").rows == [[1], [3]]


def with_formulas(results):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row("B2", ["a", "twice", "y"])
        for row, result in enumerate(results):
            sheet.write_row(row + 2, 1, [row, None, row % 2])
            sheet.write_formula(row + 2, 2, f"=2*B{row + 3}", value=result)
    return file.getvalue()


def test_a_formula_counts_only_with_its_result():
    assert fit(with_formulas([0, 2, 4])).rows == [[0, 0], [1, 2], [2, 4]]
    with pytest.raises(InvalidData, match=r"Row 3 of the sheet holds a formula.*'twice'"):
        fit(with_formulas([0, 0, 0]))
    assert fit(with_formulas([0, 0, 0]), exclude=["twice"]).terms == ["a"]
    saved_by_excel = edited(with_formulas([0, 0, 0]), "workbook", b'fullCalcOnLoad="1"', b"")
    assert fit(saved_by_excel).rows == [[0, 0], [1, 0], [2, 0]]


@pytest.mark.parametrize(
    "rows",
    [
        [["a", "y"], [1, 2], ["=A2+1", 3], [4, 4]],
        [["a", "y"], [1, "=A2"], [2, "=A3"]],
        [["a", "y"], [1, 2], [2, 3], ["=SUM(A2:A3)", "=SUM(B2:B3)"]],
    ],
)
def test_formulas_without_any_result(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    with pytest.raises(InvalidData, match="never calculated"):
        fit(file.getvalue())


def test_an_xls_formula_counts_only_with_its_result():
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    rows = [["a", "y", "twice"], *([a, a % 2, xlwt.Formula(f"2*A{a + 1}")] for a in (1, 2, 3))]
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(file := io.BytesIO())
    with pytest.raises(InvalidData, match="Row 2 of the sheet holds a formula"):
        fit(file.getvalue(), target="y")
    assert fit(file.getvalue(), target="y", features=["a"]).rows == [[1], [2], [3]]
    empty = b"\3\0\0\0\0\0\xff\xff"  # one result shows that the others are meant to be empty
    calculated = file.getvalue().replace(empty, struct.pack("<d", 2), 1)
    assert fit(calculated, target="y", features=["twice"]).rows == [[2], None, None]


def ods(rows):
    end = b"</table:table>"
    return edited(by_pandas("odf"), "content", end, rows.encode() + end)


def row(cells, repeats=1):
    return f'<table:table-row table:number-rows-repeated="{repeats}">{cells}</table:table-row>'


def cell(repeats=1, content='office:value-type="float" office:value="9"'):
    return f'<table:table-cell table:number-columns-repeated="{repeats}" {content}/>'


def test_repeats_in_ods():
    file = ods(row(cell(5) + cell(16_000, ""), 2) + row(cell(16_384, ""), 1_000_000))
    assert fit(file, features=["h"]).rows[4:] == [[1 / 3], [9], [9]]
    for vast in (row(cell(10**9)), row(cell(), 10**12), row("", 10**6) + row(cell(5))):
        with pytest.raises(LimitExceeded):
            fit(ods(vast))
    with pytest.raises(InvalidData, match="never calculated"):
        fit(ods(row(cell(4) + cell(1, 'table:formula="of:=1+1"'))), features=["h"])


@pytest.mark.parametrize("from_1904", [False, True])
def test_dates_before_a_workbooks_first_day(from_1904):
    days = [dt.datetime(1850, 3, 1, 12), dt.datetime(1899, 1, 1), dt.datetime(1902, 5, 6)]
    book = openpyxl.Workbook()
    book.epoch = dt.datetime(1904, 1, 1) if from_1904 else book.epoch
    for cells in [["day", "y"], *([day, -1] for day in days)]:
        book.active.append(cells)
    book.save(file := io.BytesIO())
    expected = [(day - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1) for day in days]
    # Excel counts a 29 February 1900, so writers differ by a day before it.
    assert fit(file.getvalue(), features=["day"]).x[:, 0] == pytest.approx(expected, abs=1)


def test_text_of_padded_digits_is_a_code_and_an_error_is_missing():
    book = openpyxl.Workbook()
    for cells in [["area", "y"], *20 * [["01067", 1], ["80331", 2], ["04109", "#DIV/0!"]]]:
        book.active.append(cells)
    book.save(file := io.BytesIO())
    result = fit(file.getvalue())
    assert (result.terms, result.usable.sum()) == (["area=80331"], 40)


@pytest.mark.parametrize("order", [1, -1])
def test_a_chart_sheet_does_not_hide_the_formulas_of_the_sheet_with_its_number(order):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet, chart = book.add_worksheet(), book.add_chart({"type": "bar"})
        for row, cells in enumerate([["a", "y"], ["=1+1", 2], ["=1+2", 5]]):
            sheet.write_row(row, 0, cells)
        chart.add_series({"values": "=Sheet1!$B$2:$B$3"})
        book.add_chartsheet().set_chart(chart)
    with zipfile.ZipFile(file) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()[::order]}
    with pytest.raises(InvalidData, match="never calculated"):
        fit(zipped(parts))
