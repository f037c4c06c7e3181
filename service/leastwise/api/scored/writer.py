"""What the three formats share: the options, the kept columns, the spool and the headers."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from pydantic import Field
from starlette.responses import Response, StreamingResponse

from leastwise.core.errors import InvalidData, Note
from leastwise.core.work import MIB, checkpoint
from leastwise.engine.facets import Columns
from leastwise.engine.options import Options
from leastwise.features.flags import Flags
from leastwise.tables.formats.records import frame_of
from leastwise.tables.names import Finder
from leastwise.tables.table import Table

JSON, CSV, PARQUET = "application/json", "text/csv", "application/vnd.apache.parquet"
_TYPES = {JSON: JSON, CSV: CSV, PARQUET: PARQUET, "application/x-parquet": PARQUET}
_CELLS_AT_ONCE = 1 << 20
_HELD_BYTES = 4 * MIB
_CHUNK_BYTES = MIB


class Span(NamedTuple):
    """A range of bytes in a spool."""

    start: int
    length: int


class Spool:
    """The pieces of an answer, in memory while they are small and then on disk."""

    def __init__(self) -> None:
        # It has no name, so it outlives the request's scratch folder and never the process.
        self.file = tempfile.SpooledTemporaryFile(_HELD_BYTES)  # noqa: SIM115

    def add(self, content: bytes | memoryview) -> Span:
        return Span(self.file.tell(), self.file.write(content))

    def everything(self) -> list[Span]:
        return [Span(0, self.file.tell())]

    def response(
        self, parts: Sequence[Span | bytes], media_type: str, headers: Mapping[str, str]
    ) -> Response:
        """Answer with the parts in this order. The file is closed once they are sent."""
        length = sum(part.length if isinstance(part, Span) else len(part) for part in parts)
        if length <= _HELD_BYTES:
            return Response(b"".join(self._chunks(parts)), 200, headers, media_type)
        headers = {**headers, "Content-Length": str(length)}
        return StreamingResponse(self._chunks(parts), 200, headers, media_type)

    def _chunks(self, parts: Sequence[Span | bytes]) -> Iterator[bytes]:
        with self.file:
            for part in parts:
                if isinstance(part, bytes):
                    yield part
                    continue
                self.file.seek(part.start)
                for done in range(0, part.length, _CHUNK_BYTES):
                    yield self.file.read(min(_CHUNK_BYTES, part.length - done))


class Keep(Options):
    """The option that copies input columns into the answer."""

    keep: list[str] | None = Field(
        None, description="Input columns to copy, unchanged, into the answer; `*` for all."
    )


@lru_cache(maxsize=32)
def accepted_type(accept: bytes) -> str:
    """Choose the first of the types with the highest quality in an Accept header, or else JSON."""
    best, best_quality = JSON, 0.0
    for item in accept.decode("latin-1").lower().replace(" ", "").split(","):
        name, _, parameters = item.partition(";")
        stated = parameters.partition("q=")[2].partition(";")[0]
        quality = float(stated) if stated.replace(".", "", 1).isdecimal() else 1.0
        if name in _TYPES and quality > best_quality:
            best, best_quality = _TYPES[name], quality
    return best


@contextmanager
def _copying() -> Iterator[None]:
    from polars.exceptions import PanicException, PolarsError

    try:
        yield
    except (OverflowError, ValueError, KeyError, PanicException, PolarsError) as error:
        raise InvalidData(
            "A kept cell cannot be written in this format: a date past the year 9999, say, or in "
            "an unknown zone. Leave its column out of `keep`, or ask for Parquet."
        ) from error


class AnswerWriter(ABC):
    """An answer in the making, which takes the scored rows batch by batch, in order."""

    media_type: ClassVar[str]

    def __init__(self, keep: Sequence[str], terms: Sequence[str]) -> None:
        self._keep, self.terms = keep, terms
        self.spool, self.rows = Spool(), 0
        self.kept_names: list[str] = []
        self._originals: Iterator[Any] = iter(())
        self._rest: Any = None

    def begin(self, table: Table) -> None:
        if not self._keep:
            return
        finder = Finder(table.names)
        # Columns that only a trailing separator makes are no part of the table.
        stray = table.blank if table.header else range(table.width)
        real = [c for c in range(table.width) if c < table.width - table.padding or c not in stray]
        named = (real if name == "*" else [finder.require(name, "keep")] for name in self._keep)
        columns = list(dict.fromkeys(column for some in named for column in some))
        self.kept_names = [table.names[column] for column in columns]
        if table.x is not None:
            self._originals = iter([frame_of([table.x[:, column] for column in columns])])
        elif table.originals:
            self._originals = table.originals(columns)

    def add(self, columns: Columns, flags: Flags | None) -> None:
        count = len(columns["predictions"])
        width = len(self.kept_names) + sum(values[:1].size for values in columns.values())
        step = max(1, _CELLS_AT_ONCE // max(1, width))
        for start in range(0, count, step):
            checkpoint()
            rows = slice(start, min(count, start + step))
            part = {name: values[rows] for name, values in columns.items()}
            kept = list(self._kept(rows.stop - start)) if self.kept_names else []
            with _copying() if kept else nullcontext():
                self.write(kept, part, None if flags is None else flags[rows])
            self.rows += rows.stop - start

    def _kept(self, count: int) -> Iterator[Any]:
        while count:
            frame = next(self._originals) if self._rest is None else self._rest
            self._rest = frame[count:] if len(frame) > count else None
            yield frame[:count]
            count -= min(count, len(frame))

    def finish(self, answer: dict[str, Any]) -> Response:
        """Build the response. `answer` has all but the rows, and its gist goes in the headers."""
        parts = self.close(answer)
        notes: list[Note] = answer["notes"]
        headers = {"Leastwise-Model": answer["model"], "Leastwise-Rows": str(self.rows)}
        if notes:
            headers["Leastwise-Notes"] = ", ".join(dict.fromkeys(note.code for note in notes))
        return self.spool.response(parts, self.media_type, headers)

    @abstractmethod
    def write(self, kept: list[Any], columns: Columns, flags: Flags | None) -> None:
        """Write one batch. `kept` holds polars frames that together have its rows."""

    @abstractmethod
    def close(self, answer: dict[str, Any]) -> Sequence[Span | bytes]:
        """End the answer, and give the parts of its body in order."""
