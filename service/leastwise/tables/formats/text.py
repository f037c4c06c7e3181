"""From the bytes of a text file to UTF-8, in pieces that end where a row ends."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, filterfalse, islice

import numpy as np

from leastwise.core.errors import InvalidData
from leastwise.core.work import MIB, checkpoint
from leastwise.tables import table as tables
from leastwise.tables.source import Source, Stream, chunks_of, count_byte, opened, size_of, start_of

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


def _find_encoding(source: Source) -> str:
    """Name the encoding of the first stretch that is not ASCII, which may lie far into the file."""
    if isinstance(source, bytes) and source.isascii():
        return "utf-8"
    if not (sample := next(filterfalse(bytes.isascii, chunks_of(opened(source), MIB // 4)), b"")):
        return "utf-8"
    if sample.endswith(b"\n"):  # half of a line end, in UTF-16
        sample = sample[: len(sample) // 2 * 2]
    from charset_normalizer import from_bytes

    # Any that decodes will do, in our order: its own ranking is slow, and garbles short UTF-8.
    found = from_bytes(sample, steps=1, chunk_size=32, threshold=1e3, cp_isolation=_ENCODINGS)
    if not found:
        raise not_text()
    return codecs.lookup(min((match.encoding for match in found), key=_ENCODINGS.index)).name


@dataclass(frozen=True)
class TextPiece:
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


class Decoder:
    """A converter to UTF-8. Without an `encoding`, it finds one by the time all is read."""

    def __init__(self, encoding: str | None) -> None:
        self.encoding = encoding

    def to_utf8(self, source: Source | Stream) -> Source | Stream:
        if isinstance(source, Stream):
            return Stream(self._decoded(source.chunks))
        self.encoding = self.encoding or _find_encoding(source)
        if self.encoding == "utf-8":
            return source
        if isinstance(source, bytes):
            return source.decode(self.encoding).encode()
        return Stream(self._decoded(chunks_of(opened(source))))

    def _decoded(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            if not self.encoding and chunk.isascii():
                yield chunk
                continue
            self.encoding = self.encoding or _find_encoding(chunk)
            rest = chain([chunk], chunks)
            is_utf8 = self.encoding == "utf-8"
            yield from rest if is_utf8 else map(str.encode, codecs.iterdecode(rest, self.encoding))


def pieces(source: Source | Stream, streamed: bool) -> Iterator[tuple[TextPiece, bytes]]:
    """Yield each piece with its text. Unless the file is streamed, there is one."""
    stored = source.path if isinstance(source, Stream) else source
    start = len(codecs.BOM_UTF8) if start_of(source, 3) == codecs.BOM_UTF8 else 0
    length = tables.piece_bytes() // 2
    with opened(source) as file:
        while streamed:
            checkpoint()
            file.seek(start)
            if len(data := file.read(length)) < length or not file.read(1):
                break
            if end := _last_row_end(data):
                data = _plain_line_ends(data[:end])
                yield TextPiece(stored, start, start + end), data
                start += end
            elif length > MAX_ROW_BYTES:
                raise row_too_long()
            else:
                length *= 2
    last = TextPiece(stored, start, size_of(stored))
    yield last, last.read()


def _last_row_end(data: bytes) -> int:
    """Return the place just past the last line end outside quotes, or 0 if there is none."""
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
