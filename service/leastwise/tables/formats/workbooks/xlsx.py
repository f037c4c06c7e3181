"""xlsx workbooks, whose cells calamine reads."""

from functools import partial
from typing import Any

import numpy as np

from leastwise.engine.arrays import Floats, Mask
from leastwise.tables.block import Block, Text
from leastwise.tables.formats.packed import zip_size
from leastwise.tables.formats.workbooks.sheet import (
    Sheet,
    check_extent,
    open_workbook,
    read_workbook,
)
from leastwise.tables.formats.workbooks.xlsx_markup import read_markup
from leastwise.tables.options import ReadOptions
from leastwise.tables.source import Source
from leastwise.tables.table import Table


def read(source: Source, options: ReadOptions) -> Table:
    book = open_workbook("an xlsx workbook", _Workbook, source, zip_size(source))
    return read_workbook(book, options)


class _Workbook:
    def __init__(self, source: Source) -> None:
        import fastexcel

        self._source, self._book = source, fastexcel.read_excel(source)
        self.names = self._book.sheet_names

    def _load(self, name: str, dtype: Any) -> Any:
        return self._book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)

    def sheet(self, name: str) -> Sheet:
        loaded = self._load(name, "string")
        if not loaded.height:
            return Sheet(Block(np.empty((0, 0))))
        strings, left = loaded.to_arrow(), loaded.selected_columns[0].absolute_index
        del loaded
        filled = sum(len(cells) - cells.null_count for cells in strings.columns)
        check_extent(strings.num_rows, strings.num_columns, filled)
        block = _block(strings, self._numbers(name, strings))
        sheet = Sheet(block, with_text_as_text=partial(_Workbook.with_text_as_text, name=name))
        return sheet.placed(left, *read_markup(self._source, name))

    def with_text_as_text(self, name: str) -> Block:
        """Only true numbers can be read as booleans, which tells them from text such as 1.234."""
        strings = self._load(name, "string").to_arrow()
        numbers = self._numbers(name, strings)
        for column, cells in enumerate(self._load(name, "boolean").to_arrow().columns):
            numbers[_mask(cells.is_null()), column] = np.nan
        return _block(strings, numbers)

    def _numbers(self, name: str, strings: Any) -> Floats:
        """As text a number loses digits, and as a number a boolean is 0 or 1, so both are read."""
        import pyarrow as pa
        import pyarrow.compute as pc

        numbers = np.empty(strings.shape, order="F")
        for column, cells in enumerate(self._load(name, "float").to_arrow().columns):
            numbers[:, column] = cells.to_numpy(zero_copy_only=False)
            is_boolean = pc.is_in(strings.column(column), pa.array(["true", "false"]))
            numbers[_mask(is_boolean), column] = np.nan
        return numbers


def _mask(booleans: Any) -> Mask:
    mask: Mask = booleans.to_numpy(zero_copy_only=False)
    return mask


def _block(strings: Any, numbers: Floats) -> Block:
    """Each cell that is filled and is no number is text."""
    texts = {}
    for column, cells in enumerate(strings.columns):
        is_text = np.isnan(numbers[:, column]) & _mask(cells.is_valid())
        if is_text.any():
            coded = cells.filter(is_text).dictionary_encode()
            texts[column] = Text(coded.dictionary.to_pylist(), np.full(len(cells), -1, np.int32))
            texts[column].codes[is_text] = coded.indices.to_numpy()
    return Block(numbers, texts)
