"""xlsx workbooks, whose cells calamine reads."""

from dataclasses import replace
from functools import cache

import fastexcel
import numpy as np
import polars as pl

from leastwise.core.work import checkpoint, reserve
from leastwise.engine.arrays import Floats
from leastwise.tables.block import Block, Text
from leastwise.tables.formats.frames import to_text
from leastwise.tables.formats.workbooks.sheet import Sheet, read_sheet
from leastwise.tables.formats.workbooks.xlsx_parts import Markup, survey
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source
from leastwise.tables.table import Table


def read(source: Source, options: ReadOptions) -> Table:
    memory, markups = survey(source)
    reserve(memory, "Unpacking the workbook")
    book = fastexcel.read_excel(source)
    return read_sheet(book.sheet_names, lambda name: _sheet(book, name, markups[name]), options)


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
    checkpoint()
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _sheet(book: fastexcel.ExcelReader, name: str, markup: Markup) -> Sheet:
    """As text a number loses digits, and as a number a boolean is 0 or 1, so both are needed."""
    loaded = _load(book, name, "string")
    strings = loaded.to_polars()
    if not strings.height:
        return Sheet(Block(np.empty((0, 0))))
    numbers = _load(book, name, "float").to_polars().to_numpy(writable=True)
    for column, cells in enumerate(strings.get_columns()):
        numbers[cells.is_in(["true", "false"]).fill_null(False).to_numpy(), column] = np.nan

    @cache
    def spelled() -> np.ndarray:
        """Where text was read as a number: only true numbers can be read as booleans."""
        return _load(book, name, "boolean").to_polars().select(pl.all().is_null()).to_numpy()

    def written(column: int) -> Text:
        return _text(strings, spelled(), column)

    def with_text_as_text() -> Block:
        return _block(strings, np.where(spelled(), np.nan, numbers))

    block = replace(_block(strings, numbers), written=written)
    left = loaded.selected_columns[0].absolute_index
    sheet = Sheet(block, with_text_as_text=with_text_as_text)
    return sheet.placed(left, markup.merges, markup.uncalculated())


def _block(strings: pl.DataFrame, numbers: Floats) -> Block:
    is_text = np.isnan(numbers) & strings.select(pl.all().is_not_null()).to_numpy()
    columns = np.flatnonzero(is_text.any(axis=0)).tolist()
    return Block(numbers, {column: _text(strings, is_text, column) for column in columns})


def _text(strings: pl.DataFrame, is_text: np.ndarray, column: int) -> Text:
    return to_text(strings.to_series(column).set(pl.Series(~is_text[:, column]), None))
