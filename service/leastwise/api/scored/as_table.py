"""CSV and Parquet answers: the kept columns, then the model's, then `flags`."""

import io
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from leastwise.api.answers import to_json
from leastwise.api.scored.as_json import as_text, cells_json
from leastwise.api.scored.writer import CSV, PARQUET, AnswerWriter, Span
from leastwise.core.errors import Note, listed
from leastwise.engine.facets import Columns
from leastwise.features.flags import FLAGS, Flags
from leastwise.tables.names import unused

_HEADINGS = {"predictions": "prediction", "local_intercepts": "(intercept)"}
_FLAG_TEXTS = pl.Series(
    [
        " ".join(name for name, bit in FLAGS.items() if bits & bit) or None
        for bits in range(1 << len(FLAGS))
    ]
)
# What a spreadsheet would run (OWASP, "CSV Injection"), and the numbers that also start so.
_FORMULA = r"^(?:[\t\r\n]|\s*[-+=@－＋＝＠])"
_NUMBER = r"^ *[-+]+$|^ *[-+] ?[$€£]?[0-9.,' ]*[0-9][.,]?(?:[eE][-+]?[0-9]+)? ?[%€]? *$"


class TableWriter(AnswerWriter):
    """The base of the writers that make a polars frame of each batch."""

    def __init__(self, keep: Sequence[str], terms: Sequence[str]) -> None:
        super().__init__(keep, terms)
        self._renamed: list[str] = []

    def frame(
        self, kept: list[pl.DataFrame], columns: Columns, flags: Flags | None
    ) -> pl.DataFrame:
        own: dict[str, pl.Series] = {}
        for key, values in columns.items():
            several = zip(self.terms, values.T, strict=True) if values.ndim > 1 else ()
            for name, numbers in several or [(_HEADINGS.get(key, key), values)]:
                while name in own or name == "flags":  # a term may have any name
                    name += "_"
                own[name] = pl.Series(numbers, nan_to_null=True)
        count = len(columns["predictions"])
        own["flags"] = _FLAG_TEXTS[np.zeros(count, np.uint8) if flags is None else flags]
        if not kept:
            return pl.DataFrame(own)
        self._renamed = [name for name in self.kept_names if name in own]
        taken = {*own, *self.kept_names}
        names = [unused(f"{n} (input)", taken) if n in own else n for n in self.kept_names]
        pieces = zip(*(map(self.writable, frame) for frame in kept), strict=True)
        return pl.DataFrame(dict(zip(names, map(pl.concat, pieces), strict=True)) | own)

    def writable(self, series: pl.Series) -> pl.Series:
        return as_texts(series) if series.dtype == pl.Object else series

    def note_renamed(self, answer: dict[str, Any]) -> None:
        if self._renamed:
            message = f"The answer has its own {listed(self._renamed)}, so yours end in (input)"
            answer["notes"].append(Note(code="column_renamed", message=message))


class CsvWriter(TableWriter):
    """A writer of scored rows as delimited text."""

    media_type = CSV
    delimiter = ","
    decimal_comma = False

    def write(self, kept: list[Any], columns: Columns, flags: Flags | None) -> None:
        frame = self.frame(kept, columns, flags)
        lines = io.BytesIO()
        if not self.rows:
            lines.write(csv_header(tuple(frame.columns), self.delimiter))
        frame.write_csv(
            lines, include_header=False, separator=self.delimiter, decimal_comma=self.decimal_comma
        )
        self.spool.add(lines.getbuffer())

    def writable(self, series: pl.Series) -> pl.Series:
        if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary, pl.Duration):
            series = as_texts(series)
        return defused(series) if series.dtype == pl.String else series

    def close(self, answer: dict[str, Any]) -> list[Span]:
        self.note_renamed(answer)
        return self.spool.everything()


@lru_cache(maxsize=4)
def csv_header(names: tuple[str, ...], delimiter: str) -> bytes:
    """Write the line of names. It is cached, as it takes as long as 300 rows do."""
    header = pl.DataFrame([defused(pl.Series(names)).to_list()], orient="row")
    return header.write_csv(include_header=False, separator=delimiter).encode()


class ParquetWriter(TableWriter):
    """A writer of scored rows as Parquet."""

    media_type = PARQUET
    _file: Any = None

    def write(self, kept: list[Any], columns: Columns, flags: Flags | None) -> None:
        import pyarrow.parquet as pq

        rows = self.frame(kept, columns, flags).to_arrow()
        self._file = self._file or pq.ParquetWriter(
            self.spool.file, rows.schema, use_dictionary=[*self.kept_names, "flags"]
        )
        self._file.write_table(rows)

    def close(self, answer: dict[str, Any]) -> list[Span]:
        self.note_renamed(answer)
        about = {"leastwise.model": answer["model"], "leastwise.notes": to_json(answer["notes"])}
        self._file.add_key_value_metadata(about)
        self._file.close()
        return self.spool.everything()


def as_texts(series: pl.Series) -> pl.Series:
    """Spell out cells of a type that the format lacks."""

    def spell(cell: object) -> str | None:
        if isinstance(cell, list | dict | bool):
            return cells_json(cell).decode()
        return None if cell is None else as_text(cell)

    return pl.Series(series.name, [spell(cell) for cell in series.to_list()], pl.String)


def defused(texts: pl.Series) -> pl.Series:
    """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
    if not (risky := texts.str.contains(_FORMULA)).any():
        return texts
    places = risky.arg_true()
    places = places.filter(~texts.gather(places).str.contains(_NUMBER))
    return texts.clone().scatter(places, "'" + texts.gather(places)) if len(places) else texts
