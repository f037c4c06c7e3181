"""A model as one SQL query, so that it can run where the data lives."""

from typing import Literal

from pydantic import Field

from leastwise.core.errors import Fix, InvalidRequest
from leastwise.engine.options import Options
from leastwise.models.model import Model
from leastwise.models.stored import document

SQL_TYPE = "application/sql"


class ExportOptions(Options):
    format: Literal["json", "sql"] = Field(
        "json", description="The whole model, to import; or one SELECT that predicts."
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
    """The content and its media type."""
    if options.format == "json":
        for name in sorted(options.model_fields_set - {"format"}):
            raise InvalidRequest(
                f"`{name}` is for format=sql. Add that, or leave `{name}` out.",
                fixes=[Fix("format", "sql"), Fix(name)],
            )
        return document.dump(model), "application/json"
    from leastwise.models.export.query import query

    return query(model, options.dialect, options.table).encode(), f"{SQL_TYPE}; charset=utf-8"
