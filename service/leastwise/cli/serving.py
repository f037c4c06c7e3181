"""The commands for the machine that runs the service."""

import os
from typing import Annotated

from typer import Option

from leastwise.cli.session import app, explained
from leastwise.core.startup import loading


@app.command()
def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, Option(min=1, help="How many processes.")] = 1,
    root_path: Annotated[
        str | None, Option(help="The path under which a proxy serves it, such as /regression.")
    ] = None,
) -> None:
    """Start the service. Its other settings are LEASTWISE_* variables."""
    with loading():
        from leastwise.serving import server

    if root_path is not None:
        os.environ["LEASTWISE_ROOT_PATH"] = root_path
    with explained():
        server.serve(host, port, workers)


@app.command()
def key() -> None:
    """Print the API key of the service on this machine."""
    from leastwise.core.settings import KEY_OFF, Settings
    from leastwise.serving.apikey import generated_key

    with explained():
        settings = Settings()
        if settings.api_key == KEY_OFF:
            raise SystemExit("There is no key, since LEASTWISE_API_KEY is `off`.")
        print(settings.api_key or generated_key(settings))
