"""The rows of a request, in whichever form they came."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import Discriminator, Field, SkipValidation, Tag

from leastwise.api.request.body import Body
from leastwise.api.request.jsonbody import NumberList, NumberRows
from leastwise.api.request.methods import finish
from leastwise.api.request.options import SentOptions
from leastwise.api.request.sources import SourceHost, files_under
from leastwise.core.batches import run_here
from leastwise.core.errors import InvalidData, InvalidRequest, quoted
from leastwise.engine.methods import Method
from leastwise.engine.options import Options
from leastwise.features.formula.syntax import parse
from leastwise.features.options import MAX_FORMULA_LENGTH, Roles, TableOptions
from leastwise.models.model import Model
from leastwise.models.training import Training, Views
from leastwise.tables.detect import read_file, read_parquet_files
from leastwise.tables.formats.records import from_columns, from_records, is_long
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import Table, from_matrix

M = TypeVar("M", bound=Options)

Cell = float | str | bool | None


def _form(value: Any) -> str:
    """Lists of plain numbers arrive as arrays, unless a float would round one of them."""
    if isinstance(value, list) and any(isinstance(cell, str) or is_long(cell) for cell in value):
        return "labels"
    return "name" if isinstance(value, str) else "list"


_Name = Annotated[str, Tag("name")]
_Numbers = Annotated[NumberList, Tag("list")]
_Labels = Annotated[list[str | int | float], Field(min_length=1, fail_fast=True), Tag("labels")]
PerRow = Annotated[
    _Name | _Numbers, Discriminator(lambda v: "name" if isinstance(v, str) else "list")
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
    y: NumberList | None = Field(None, description="The target of each row of `x`.")


class Source(Options):
    source: str | None = Field(
        None,
        max_length=1_000,
        description="In place of rows: a glob of Parquet files under LEASTWISE_DATA_ROOT.",
    )


class Weights(Options):
    weights: PerRow | None = Field(None, description="Each row's precision: a column, or a list.")


class Groups(Options):
    groups: Annotated[_Name | _Numbers | _Labels, Discriminator(_form)] | None = Field(
        None, description="Rows of one group stay in one fold: a column, or a list."
    )


class Truth(Options):
    truth: PerRow | None = Field(None, description="The noise-free targets: a column, or a list.")


class SameTarget(Options):
    target: str | None = Field(None, description="If given, it must be the model's own target.")

    def require(self, model: Model) -> None:
        if self.target is not None and self.target.casefold() != model.report.target.casefold():
            raise InvalidRequest(
                f"The model's target is {quoted(model.report.target)}. Give the column that name."
            )


_NO_ROLES = Roles()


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
    """`encoding` wins. UTF-8 is tried first anyway, and many clients claim it for any file."""
    if charset is None or options.encoding is not None:
        return options
    try:
        encoding = ReadOptions(encoding=_WEB_CHARSETS.get(charset.lower(), charset)).encoding
    except ValueError:
        return options  # such as `binary`, which `file --mime` gives
    claimed_by_habit = encoding in ("utf-8", "ascii")
    return options if claimed_by_habit else options.model_copy(update={"encoding": encoding})


def _imply_from_formula(sent: SentOptions) -> None:
    """A formula also says what are options of the method: the intercept and the transform."""
    text = sent.peek("formula")
    if not isinstance(text, str) or len(text) > MAX_FORMULA_LENGTH:
        return
    formula = parse(text)
    if formula.intercept is not None:
        sent.imply("intercept", formula.intercept, "The formula")
    if formula.target and formula.target.function:
        sent.imply("transform", formula.target.function, "The formula's left side")


@dataclass(slots=True)
class Submission:
    """A request's rows and options. Claim each option from `sent` before reading the table."""

    service: SourceHost | None  # None outside a service, where there is no `source`
    body: Body
    sent: SentOptions
    inline: Inline
    source: str | None

    @classmethod
    def of(cls, service: SourceHost | None, body: Body, *, targets: bool) -> "Submission":
        sent = SentOptions(body.values(), body.fields)
        if targets:
            _imply_from_formula(sent)
        inline = sent.take(Labelled if targets else Inline)
        return cls(
            service, body, sent, inline, sent.take(Source).source if targets and service else None
        )

    def roles(self, *kinds: type[Options]) -> Roles:
        if not any(map(self.sent.mentions, kinds)):
            return _NO_ROLES
        return Roles(**{name: value for kind in kinds for name, value in self.sent.take(kind)})

    def output(self, kind: type[M]) -> M:
        """Files on the server are named so that no rows travel, predictions included."""
        output = self.sent.take(kind)
        if self.source is None or "predictions" in output.model_fields_set:
            return output
        return output.model_copy(update={"predictions": False})

    def training(self, method: Method, *roles: type[Options], in_time: bool = False) -> Training:
        """Take the last options, those of the table, and read the rows to fit `method` on."""
        options, named = self.sent.take(TableOptions), self.roles(Weights, *roles)
        finish(self.sent, method)
        return Views(self.table(options), options, named, [method], in_time=in_time).of(method)

    def views(
        self, candidates: list[Method], *roles: type[Options], in_time: bool = False
    ) -> Views:
        """As `training`, for methods that will be compared on the same rows."""
        options, named = self.sent.take(TableOptions), self.roles(Weights, *roles)
        finish(self.sent, None)
        table = self.table(options)
        return Views(table, options, named, candidates, comparing=True, in_time=in_time)

    def table(self, options: ReadOptions) -> Table:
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
        if self.source is not None and self.service:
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
