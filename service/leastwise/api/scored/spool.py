"""An answer's bytes, on disk once they are many."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from starlette.responses import Response, StreamingResponse

from leastwise.core.work import MIB

_HELD_BYTES = 4 * MIB
_CHUNK_BYTES = MIB


class Span(NamedTuple):
    start: int
    length: int


class Spool:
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
        """The parts in this order. The file is closed once they are sent."""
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
