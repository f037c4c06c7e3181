"""The parameters that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Url = Annotated[
    str | None,
    typer.Option(envvar="LEASTWISE_URL", help="A running service. Without it, work is done here."),
]
Key = Annotated[str | None, typer.Option(envvar="LEASTWISE_API_KEY", help="The service's key.")]
Json = Annotated[bool, typer.Option("--json", help="Print the service's answer as JSON.")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="An id or an alias.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")]
IdempotencyKey = Annotated[
    str | None,
    typer.Option(help="Run again with the same key, the command stores no second model."),
]

# Each of these lists also catches the options that only the service knows.
File = Annotated[list[str], typer.Argument(metavar="FILE", help="A table; - for standard input.")]
ModelAndFile = Annotated[
    list[str], typer.Argument(metavar="MODEL FILE", help="An id or an alias, and the new rows.")
]
