"""The `leastwise` command."""

from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """A trustworthy regression model from a table in one call."""


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="How many processes.")] = 1,
) -> None:
    """Start the service. Its other settings are LEASTWISE_* variables."""
    from pydantic import ValidationError

    from leastwise import server
    from leastwise.errors import LeastwiseError

    try:
        server.serve(host, port, workers)
    except LeastwiseError as error:
        raise SystemExit(error.detail) from None
    except ValidationError as error:
        faults = (f"LEASTWISE_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise SystemExit("\n".join(faults)) from None
