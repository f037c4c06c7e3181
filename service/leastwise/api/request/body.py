"""Receive a request's body within the limits, spooling a large one to disk."""

import ctypes
import io
import mmap
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect, Request

from leastwise.answers.schemas import NPZ_TYPE
from leastwise.api.request.form import Form, charset_of, file_name_in
from leastwise.core.errors import BodyTooLarge, UnsupportedMediaType, quoted
from leastwise.core.work import MIB, limits, reserve, scratch
from leastwise.models.options.sent import SentOptions
from leastwise.tables.formats.json.body import parse_object
from leastwise.tables.formats.npz import parse_arrays

M = TypeVar("M", bound=BaseModel)

FILE_TYPES = (
    "text/csv",
    "text/tab-separated-values",
    "text/plain",
    "application/csv",
    "application/vnd.apache.parquet",
    "application/x-parquet",
    "application/vnd.apache.arrow.file",
    "application/vnd.apache.arrow.stream",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "application/vnd.ms-excel",  # xls, and also what Windows calls a CSV file
    "application/vnd.ms-excel.sheet.macroenabled.12",
    "application/vnd.oasis.opendocument.spreadsheet",
    "application/jsonl",
    "application/jsonlines",
    "application/x-jsonlines",
    "application/ndjson",
    "application/x-ndjson",
    "text/jsonl",
    "application/gzip",
    "application/x-gzip",
    "application/x-bzip2",
    "application/x-bzip",
    "application/zstd",
    "application/x-zstd",
    "application/zip",
    "application/x-zip-compressed",
    "application/octet-stream",
)
# Of a body whose length is not announced, at most this much is held while it arrives.
_UNANNOUNCED_BYTES = 16 * MIB
_PACKED_ENCODINGS = (b"gzip", b"x-gzip", b"zstd")  # the file readers unpack these
_PARSERS = {"json": parse_object, "npz": parse_arrays}


@dataclass(slots=True)
class Body:
    """A request's content as it arrived, with the options that came beside it."""

    kind: str  # "json", "npz", "file", "export" or "none"
    content: bytes | Path = b""
    # Options that came as text: the query string's, and a form's other fields.
    fields: list[tuple[str, str]] = field(default_factory=list)
    charset: str | None = None  # as the file's content type names it
    file_name: str | None = None
    size: int = 0  # in bytes, as it was sent

    _values: dict[str, Any] | None = None

    def values(self) -> dict[str, Any]:
        """Parse the options and arrays of a JSON or npz body, once."""
        if self._values is None:
            parse = _PARSERS.get(self.kind)
            self._values = parse(self.take_bytes()) if parse else {}
        return self._values

    def options(self, model: type[M]) -> M:
        """Validate a request whose options all belong to one model."""
        sent = SentOptions(self.values(), self.fields)
        options = sent.take(model)
        sent.finish()
        return options

    def take(self) -> bytes | Path:
        """Hand the content over, so that it is freed as soon as it has been read."""
        content, self.content = self.content, b""
        small = isinstance(content, Path) and content.stat().st_size <= limits().most_held_bytes
        return self._load(content) if small else content

    def take_bytes(self) -> bytes:
        return self._load(self.take())

    @staticmethod
    def _load(content: bytes | Path) -> bytes:
        if isinstance(content, bytes):
            return content
        reserve(content.stat().st_size, "The body")
        return content.read_bytes()


def _buffer(size: int) -> io.BytesIO:
    """Make a buffer for `size` bytes. Huge pages take a fifth off the fit of a large CSV file."""
    if size <= 2 * _UNANNOUNCED_BYTES or not hasattr(mmap, "MADV_HUGEPAGE"):
        return io.BytesIO()
    buffer = io.BytesIO(bytes(size))  # untouched, so it takes memory only as it is written
    start = ctypes.addressof(ctypes.c_char.from_buffer(buffer.getbuffer()))
    page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
    ctypes.CDLL(None).madvise(page, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    return buffer


class _Upload:
    """Collects a body in memory up to `most_held` bytes, and past that in a scratch file."""

    def __init__(self, most_held: int) -> None:
        self._held = _buffer(most_held)  # it hands its bytes over without a copy
        self._room = most_held
        self._path: Path | None = None

    def write(self, chunk: bytes) -> None:
        self._room -= len(chunk)
        if self._room >= 0 and self._path is None:
            reserve(len(chunk), "The body")
        self._held.write(chunk)
        if self._room < 0:
            self._flush()

    def _flush(self) -> Path:
        self._path = self._path or scratch() / "body"
        with self._path.open("ab") as file:
            file.write(self._written())
        self._held, self._room = io.BytesIO(), MIB
        return self._path

    def finish(self) -> bytes | Path:
        with self._held:
            return self._flush() if self._path else self._written()

    def _written(self) -> bytes:
        self._held.truncate()
        return self._held.getvalue()


async def read_body(request: Request, kind: str | None = None) -> Body:
    """Receive the body. Without `kind`, its Content-Type says if it is JSON, a file or a form."""
    headers = request.scope["header_values"]
    content_type = headers.get(b"content-type", b"")
    announced = int(headers.get(b"content-length", 0))
    if kind is None:
        has_body = announced or b"transfer-encoding" in headers
        kind = _kind(content_type) if has_body else "none"
    packing = headers.get(b"content-encoding", b"identity").lower()
    if packing != b"identity" and not (kind == "file" and packing in _PACKED_ENCODINGS):
        raise UnsupportedMediaType(
            "Only a file may have a Content-Encoding, gzip or zstd. Send this body uncompressed."
        )
    allowed = limits()
    most = allowed.max_json_bytes if kind == "json" else allowed.max_file_bytes
    if announced > most:
        raise _too_large(kind, most)

    body = Body("file" if kind == "form" else kind)
    if kind == "file":
        body.charset = charset_of(content_type)
    if b"content-disposition" in headers:
        body.file_name = file_name_in(headers[b"content-disposition"])
    if query := request.scope["query_string"]:
        body.fields = list(_query_fields(query))
    message, size = await request.receive(), 0
    if kind != "form" and 0 < len(content := message.get("body", b"")) == announced < MIB // 8:
        body.content, body.size = content, announced  # it came whole, as a small one does
        return body
    held = allowed.most_held_bytes
    upload = _Upload(announced if 0 < announced <= held else min(held, _UNANNOUNCED_BYTES))
    form = Form(content_type, upload.write, body.fields) if kind == "form" else None
    while True:
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk = message.get("body", b"")
        if (size := size + len(chunk)) > most:
            raise _too_large(kind, most)
        (form or upload).write(chunk)
        if not message.get("more_body"):
            break
        message = await request.receive()
    if form:
        form.require_whole()
        body.charset, body.file_name = form.charset, form.file_name
    body.content, body.size = upload.finish(), size
    return body


@lru_cache(maxsize=16)
def _query_fields(query: bytes) -> list[tuple[str, str]]:
    return QueryParams(query).multi_items()


@lru_cache(maxsize=16)
def _kind(content_type: bytes) -> str:
    media_type = content_type.decode("latin-1").partition(";")[0].strip().lower()
    if media_type == "application/json" or media_type.endswith("+json"):
        return "json"
    if media_type == "multipart/form-data":
        return "form"
    if media_type == NPZ_TYPE:
        return "npz"
    if media_type in FILE_TYPES:
        return "file"
    raise UnsupportedMediaType(
        f"A body of type {quoted(media_type)} cannot be read. Send the header `Content-Type: "
        "application/json` with JSON, `Content-Type: text/csv` with delimited text, or "
        "`Content-Type: application/octet-stream` with any other file."
    )


def require_file_size(size: int) -> None:
    if size > limits().max_file_bytes:
        raise _too_large("file", limits().max_file_bytes)


def _too_large(kind: str, most: int) -> BodyTooLarge:
    if kind == "json":
        return BodyTooLarge(
            f"A JSON body may have at most {most:,} bytes (LEASTWISE_MAX_JSON_BYTES). "
            "Send the rows as CSV or Parquet, which may be much larger."
        )
    return BodyTooLarge(f"A file may have at most {most:,} bytes (LEASTWISE_MAX_FILE_BYTES).")
