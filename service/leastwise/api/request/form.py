"""Read a multipart form as it arrives."""

from collections.abc import Callable
from email.message import Message

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from leastwise.core.errors import InvalidRequest, quoted
from leastwise.core.work import MIB
from leastwise.models.report import base_name

_FIELD_BYTES = MIB


def charset_of(content_type: bytes) -> str | None:
    return parse_options_header(content_type)[1].get(b"charset", b"").decode("latin-1") or None


def file_name_in(disposition: bytes) -> str | None:
    """Read the file name in a Content-Disposition (RFC 6266), without any folders."""
    header = Message()
    header.set_raw("Content-Disposition", disposition[:4096].decode(errors="replace"))
    return base_name(header.get_filename() or "")


class Form:
    """Passes the field `file` on as it arrives, and collects the other fields as options."""

    def __init__(
        self,
        content_type: bytes,
        write_file: Callable[[bytes], None],
        fields: list[tuple[str, str]],
    ) -> None:
        self._write_file, self._fields = write_file, fields
        self._name, self._value = "", b""
        self._files, self._room, self._ended = 0, _FIELD_BYTES, False
        self._part_charset: str | None = None
        self.charset: str | None = None  # of the file
        self.file_name: str | None = None
        boundary = parse_options_header(content_type)[1].get(b"boundary", b"")
        if not 0 < len(boundary) <= 200:
            raise InvalidRequest("The form has no boundary. Let your client set the Content-Type.")
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_value": self._on_text,
                "on_header_end": self._on_header_end,
                "on_part_data": self._on_data,
                "on_part_end": self._on_part_end,
                "on_end": lambda: setattr(self, "_ended", True),
            },
        )

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except FormParserError:
            raise InvalidRequest("The body is not a valid multipart form.") from None

    def require_whole(self) -> None:
        if not self._ended:
            raise InvalidRequest("The form ends early. Send it again.")
        if self._files != 1:
            raise InvalidRequest("Send one file, in the form field `file`: curl -F file=@data.csv.")

    def _on_text(self, data: bytes, start: int, end: int) -> None:
        self._room -= end - start + 16
        if self._room < 0:
            raise InvalidRequest(
                "The form's fields are too long. The table goes in the field `file`."
            )
        self._value += data[start:end]

    def _on_header_end(self) -> None:
        value, parameters = parse_options_header(self._value)
        if value.lower() == b"form-data":
            self._name = parameters.get(b"name", b"").decode(errors="replace")
            if self._name == "file":
                self.file_name = file_name_in(self._value)
            elif parameters.get(b"filename"):
                raise InvalidRequest(
                    f"The file goes in the form field `file`, not {quoted(self._name)}."
                )
        self._part_charset = charset_of(self._value) or self._part_charset
        self._value = b""

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._name == "file":
            self._write_file(bytes(data[start:end]))
        else:
            self._on_text(data, start, end)

    def _on_part_end(self) -> None:
        if self._name == "file":
            self._files, self.charset = self._files + 1, self._part_charset
        else:
            self._fields.append((self._name, self._value.decode(errors="replace")))
        self._name, self._value, self._part_charset = "", b"", None
