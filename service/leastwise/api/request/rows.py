"""The rows of a request, in whichever form they came."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import (
    Discriminator,
    Field,
    SkipValidation,
    Tag,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from leastwise.api.request.body import Body
from leastwise.api.request.sources import SourceHost, files_under
from leastwise.core.batches import run_here
from leastwise.core.errors import Fix, InvalidData, InvalidRequest, quoted
from leastwise.core.progress import stage
from leastwise.engine.arrays import Floats
from leastwise.engine.options import Options
from leastwise.models.model import Model
from leastwise.models.options.roles import FiniteNumbers, NumberList
from leastwise.models.options.sent import SentOptions
from leastwise.models.spec import Spec
from leastwise.tables.detect import read_file, read_parquet_files
from leastwise.tables.formats.records import from_columns, from_records
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import Table, from_matrix

S = TypeVar("S", bound=Spec)
R = TypeVar("R")

Cell = float | str | bool | None


def _as_matrix(value: Any, check: ValidatorFunctionWrapHandler) -> Floats:
    if isinstance(value, np.ndarray):
        return value
    rows = check(value)
    for number, row in enumerate(rows if _form(rows) == "rows" else (), 1):
        if len(row) != len(rows[0]):
            raise ValueError(
                f"row {number} has {len(row)} values and row 1 has {len(rows[0])}; "
                "all rows must be equally long"
            )
    return np.array(rows, dtype=np.float64)


def _form(value: Any) -> str:
    return "rows" if isinstance(value, list) and value and isinstance(value[0], list) else "list"


# It validates to a numpy array, and takes one as it is.
NumberRows = Annotated[
    Annotated[list[FiniteNumbers], Field(min_length=1, fail_fast=True), Tag("rows")]
    | Annotated[FiniteNumbers, Tag("list")],
    Discriminator(_form),
    WrapValidator(_as_matrix),
]


class Inline(Options):
    """Rows inside a JSON body: a matrix, or a table."""

    x: NumberRows | None = Field(
        None, description="Rows of numbers, or a flat list for one feature."
    )
    feature_names: Annotated[list[str], Field(fail_fast=True)] | None = Field(
        None, description="One for each column of `x`."
    )
    data: SkipValidation[list[dict[str, Cell]] | dict[str, list[Cell]] | None] = Field(
        None, description="A list of records, or an object of columns."
    )


class Labelled(Inline):
    """Rows inside a JSON body, with their targets."""

    y: NumberList | None = Field(None, description="The target of each row of `x`.")


class Source(Options):
    """The option that names files on the server."""

    source: str | None = Field(
        None,
        max_length=1_000,
        description="In place of rows: a glob of Parquet files under LEASTWISE_DATA_ROOT.",
    )


class SameTarget(Options):
    """The option by which new rows may repeat their model's target."""

    target: str | None = Field(None, description="If given, it must be the model's own target.")

    def require(self, model: Model) -> None:
        if self.target is not None and self.target.casefold() != model.report.target.casefold():
            raise InvalidRequest(
                f"The model's target is {quoted(model.report.target)}. Give the column that name.",
                fixes=[Fix("target")],
            )


# Labels that Python lacks, or takes for a narrower set than senders mean by them. They are read as
# in the WHATWG Encoding Standard.
_WEB_CHARSETS = {
    "iso-8859-1": "cp1252",
    "latin1": "cp1252",
    "windows-874": "cp874",
    "tis-620": "cp874",
    "windows-31j": "cp932",
    "shift_jis": "cp932",
    "x-sjis": "cp932",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc-kr": "cp949",
    "windows-949": "cp949",
}


def _in_charset(options: ReadOptions, charset: str | None) -> ReadOptions:
    """Take the Content-Type's charset as `encoding`, unless that option was sent.

    UTF-8 is passed over: it is tried first anyway, and many clients claim it for any file.
    """
    if charset is None or options.encoding is not None:
        return options
    try:
        encoding = ReadOptions(encoding=_WEB_CHARSETS.get(charset.lower(), charset)).encoding
    except ValueError:
        return options  # such as `binary`, which `file --mime` gives
    claimed_by_habit = encoding in ("utf-8", "ascii")
    return options if claimed_by_habit else options.model_copy(update={"encoding": encoding})


@dataclass(slots=True)
class Submission:
    """A request's rows and options. Claim each option from `sent` before reading the table."""

    service: SourceHost
    body: Body
    sent: SentOptions
    inline: Inline
    source: str | None

    @classmethod
    def of(cls, service: SourceHost, body: Body, *, targets: bool) -> "Submission":
        sent = SentOptions(body.values(), body.fields)
        inline = sent.take(Labelled if targets else Inline)
        source = sent.take(Source).source if targets else None
        if source is not None:  # it is named so that no rows travel, predictions included
            sent.defaults["predictions"] = False
        return cls(service, body, sent, inline, source)

    def run(self, kind: type[S], work: Callable[[Table, S], R]) -> R:
        """Parse the options as a spec of this kind, read the table, and hand both to `work`."""
        with kind.parsed(self.sent) as spec:
            return work(self.table(spec.table), spec)

    def table(self, options: ReadOptions) -> Table:
        with stage("Reading the rows", 0.05):
            return self._table(options)

    def _table(self, options: ReadOptions) -> Table:
        inline = self.inline
        x: Any = inline.x
        y: Any = getattr(inline, "y", None)
        forms = (x is not None) + (inline.data is not None) + (self.source is not None)
        if forms + (self.body.kind == "file") != 1:
            cause = "The body is empty. " if self.body.kind == "none" and not forms else ""
            raise InvalidRequest(
                f"{cause}Send the rows in one form: `x` or `data` in a JSON body, or a file as "
                "the body or the form field `file`."
            )
        if x is not None:
            if y is None and isinstance(inline, Labelled):
                raise InvalidData(
                    "`y` is missing. Send one target for each row of `x`.",
                    errors=[(["y"], "missing")],
                )
            return from_matrix(x[:, None] if x.ndim == 1 else x, y, inline.feature_names)
        if y is not None or inline.feature_names is not None:
            raise InvalidRequest("`y` and `feature_names` go with `x`. A table names its `target`.")
        if self.source is not None:
            files = files_under(self.service.settings.data_root, self.source)
            paths, partitions = zip(*files, strict=True)
            return read_parquet_files(paths, options, self.service.cluster or run_here, partitions)
        if self.body.kind == "file":
            return read_file(self.body.take(), _in_charset(options, self.body.charset))
        if isinstance(inline.data, dict):
            return from_columns(inline.data, options)
        if isinstance(inline.data, list):
            return from_records(inline.data, options)
        hint = " Rows of bare numbers go in `x`." if isinstance(inline.data, np.ndarray) else ""
        raise InvalidData(f"`data` must be a list of records or an object of columns.{hint}")
