"""From the bytes of a text file to UTF-8, in pieces that end where a row ends."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import charset_normalizer
import numpy as np

from leastwise.core.errors import InvalidData
from leastwise.core.work import MIB, checkpoint, scratch_file
from leastwise.engine.arrays import count_byte
from leastwise.tables import table as tables
from leastwise.tables.source import Source, opened

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MAX_ROW_BYTES = 4 * MIB


def not_text() -> InvalidData:
    return InvalidData(
        "The file is not Parquet, Arrow, a workbook, or text in the expected encoding. If it is "
        "text, save it as UTF-8 or name its `encoding`."
    )


def row_too_long() -> InvalidData:
    return InvalidData(f"A row is longer than {MAX_ROW_BYTES // MIB} MiB. Send a table in rows.")


def refuse_zeros(data: bytes, lines_before: int) -> None:
    if (at := data.find(b"\0")) >= 0:
        line = lines_before + data.count(b"\n", 0, at) + 1
        raise InvalidData(
            f"Line {line:,} holds zero bytes, as a failed copy or download leaves. Send the file "
            "again from its origin; or, if it is UTF-16 or UTF-32, name its `encoding`."
        )


def lines_of(data: bytes, skip: int = 0) -> Iterator[str]:
    for line in islice(io.BytesIO(data), skip, None):
        if len(line) > MAX_ROW_BYTES:
            raise row_too_long()
        yield line.decode()


def find_encoding(source: Source) -> str:
    """Judged by the first stretch that is not ASCII, which may lie far into the file."""
    if isinstance(source, bytes) and source.isascii():
        return "utf-8"
    with opened(source) as file:
        while sample := file.read(MIB // 4) + file.readline(MIB):
            if not sample.isascii():
                if sample.endswith(b"\n"):  # half of a line end, in UTF-16
                    sample = sample[: len(sample) // 2 * 2]
                # Any that decodes will do, in this order: its own ranking garbles short UTF-8.
                found = charset_normalizer.from_bytes(
                    sample, cp_isolation=_ENCODINGS, threshold=1e3
                )
                if not found:
                    raise not_text()
                return codecs.lookup(min((m.encoding for m in found), key=_ENCODINGS.index)).name
    return "utf-8"


@dataclass(frozen=True)
class Piece:
    """Whole rows of UTF-8 text, whose lines end in LF or CRLF."""

    source: Source
    start: int
    stop: int

    def read(self) -> bytes:
        if isinstance(self.source, bytes):
            return _plain_line_ends(self.source[self.start : self.stop])
        with self.source.open("rb") as file:
            file.seek(self.start)
            return _plain_line_ends(file.read(self.stop - self.start))


def as_utf8(source: Source, encoding: str) -> Source:
    if encoding == "utf-8":
        return source
    if isinstance(source, bytes):
        return source.decode(encoding).encode()
    with opened(source) as file, (path := scratch_file()).open("wb") as copy:
        for text in codecs.iterdecode(iter(partial(file.read, MIB), b""), encoding):
            checkpoint()
            copy.write(text.encode())
    return path


def pieces(source: Source, streamed: bool) -> Iterator[tuple[Piece, bytes]]:
    """Each with what it reads as. Unless the file is streamed, there is one."""
    with opened(source) as file:
        start = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
        size = file.seek(0, io.SEEK_END)
        length = tables.piece_bytes() // 2 if streamed else size
        while start + length < size:
            checkpoint()
            file.seek(start)
            data = file.read(length)
            if end := _last_row_end(data):
                data = _plain_line_ends(data[:end])
                yield Piece(source, start, start + end), data
                start += end
            elif length > MAX_ROW_BYTES:
                raise row_too_long()
            else:
                length *= 2
    last = Piece(source, start, size)
    yield last, last.read()


def _last_row_end(data: bytes) -> int:
    """Just past the last line end that is not inside quotes, or 0 if there is none."""
    # A CR at the very end may be half of a CRLF.
    ending = b"\n" if b"\n" in data else b"\r"
    last = end = data.rfind(ending, 0, len(data) - (ending == b"\r")) + 1
    quotes = count_byte(data, '"') - data.count(b'"', end) if b'"' in data else 0
    while quotes % 2 and last - end < MIB:
        earlier = data.rfind(ending, 0, end - 1) + 1
        quotes -= data.count(b'"', earlier, end)
        end = earlier
    return last if quotes % 2 else end  # a quote that stays open so long is a stray one, as in 5"


def _plain_line_ends(data: bytes) -> bytes:
    if b"\r" in data:
        array = np.frombuffer(data, np.uint8)
        after = np.flatnonzero(array[:-1] == ord("\r")) + 1
        if data.endswith(b"\r") or (array[after] != ord("\n")).any():
            return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data
