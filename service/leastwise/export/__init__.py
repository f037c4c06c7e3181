"""The formats that a model can leave the service in. To add one, list it in `FORMATS`.

A format that predicts writes out `prediction.prediction_of(model)`, and so covers every method,
link and term without knowing any.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from leastwise.core.errors import Fix, InvalidRequest
from leastwise.engine.options import Options
from leastwise.export.prediction import prediction_of
from leastwise.export.sql.query import query
from leastwise.models.model import Model
from leastwise.models.stored import document

SQL_TYPE, ONNX_TYPE = "application/sql", "application/octet-stream"


@dataclass(frozen=True)
class Format:
    write: Callable[..., bytes]  # takes the model, and its options by name
    media_type: str
    options: Collection[str] = ()


def _onnx(model: Model) -> bytes:
    from leastwise.export.onnx.model import serialised  # the onnx package is slow to import

    return serialised(prediction_of(model), model.blueprint)


FORMATS = {
    "json": Format(document.dump, "application/json"),
    "sql": Format(query, f"{SQL_TYPE}; charset=utf-8", ("dialect", "table")),
    "onnx": Format(_onnx, ONNX_TYPE),
}


class ExportOptions(Options):
    format: Literal[*FORMATS] = Field(  # type: ignore[valid-type]
        "json",
        description="The whole model, to import; or SQL or ONNX that predicts.",
    )
    dialect: Literal["sqlite", "duckdb", "postgres"] = Field(
        "sqlite", description="For `sql`: the database that will run it."
    )
    table: str = Field(
        "data",
        pattern=r"^[^.\x00-\x1f]+(\.[^.\x00-\x1f]+){0,2}$",
        max_length=300,
        description="For `sql`: the table to read, as `houses` or `sales.houses`.",
    )


def export(model: Model, options: ExportOptions) -> tuple[bytes, str]:
    """Write the model out, and give the content with its media type."""
    chosen = FORMATS[options.format]
    for name in sorted(options.model_fields_set - {"format", *chosen.options}):
        owner = next(key for key, other in FORMATS.items() if name in other.options)
        raise InvalidRequest(
            f"`{name}` is for format={owner}. Add that, or leave `{name}` out.",
            fixes=[Fix("format", owner), Fix(name)],
        )
    own = {name: getattr(options, name) for name in chosen.options}
    return chosen.write(model, **own), chosen.media_type
