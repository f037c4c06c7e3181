"""The commands. Each imports what it needs when it runs, so that --help is quick."""

import os
from typing import Annotated, Any

import typer

from leastwise.cli.arguments import rows_in, split_arguments
from leastwise.cli.session import explained, session

app = typer.Typer(
    help="A trustworthy regression model from a table in one call.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_OPEN: dict[str, Any] = {"context_settings": {"ignore_unknown_options": True}}
_MORE = "Any other option of the HTTP API works too, such as "

Url = Annotated[
    str | None,
    typer.Option(envvar="LEASTWISE_URL", help="A running service. Without it, work is done here."),
]
Key = Annotated[str | None, typer.Option(envvar="LEASTWISE_API_KEY", help="The service's key.")]
Json = Annotated[bool, typer.Option("--json", help="Print the service's answer as JSON.")]
Target = Annotated[str | None, typer.Option(help="The column to predict. Default: the last.")]
File = Annotated[
    list[str], typer.Argument(metavar="FILE", help="CSV, xlsx, Parquet or Arrow; - for stdin.")
]


@app.command(**_OPEN, epilog=f"{_MORE}--lambda 0.5, --exclude id, --degree 2 or --no-intercept.")
def fit(
    arguments: File,
    target: Target = None,
    method: Annotated[
        str, typer.Option(help="ols, ridge, lasso, subset, lar, pcr, stagewise, lwlr or auto.")
    ] = "ols",
    alias: Annotated[str | None, typer.Option(help="A name to use in place of the id.")] = None,
    url: Url = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Fit a model to a file, and store it."""
    from leastwise.cli import printing

    (file,), options = split_arguments(arguments, "FILE")
    with session(url, key) as client:
        options = {"predictions": as_json} | options
        model = client.fit(rows_in(file), target=target, method=method, **options)
        try:
            if alias:
                client.set_alias(alias, model)
        except Exception:
            client.delete(model)  # a command that fails leaves nothing behind
            raise
    printing.json(model) if as_json else printing.report(model, alias)


@app.command(**_OPEN, epilog=f"{_MORE}--unpredictable null or --sheet 2.")
def predict(
    arguments: Annotated[
        list[str], typer.Argument(metavar="MODEL FILE", help="An id or an alias, and the new rows.")
    ],
    interval: Annotated[float | None, typer.Option(help="Add intervals, as in 0.95.")] = None,
    url: Url = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Predict the rows of a file."""
    from leastwise.cli import printing

    (model, file), options = split_arguments(arguments, "MODEL", "FILE")
    with session(url, key) as client:
        answer = client.predict(model, rows_in(file), interval=interval, **options)
    printing.json(answer) if as_json else printing.predictions(answer)


@app.command(**_OPEN, epilog=f"{_MORE}--folds 5 or --candidates ols --candidates lasso.")
def compare(
    arguments: File, target: Target = None, url: Url = None, key: Key = None, as_json: Json = False
) -> None:
    """Rank the methods by their error on held-out rows."""
    from leastwise.cli import printing

    (file,), options = split_arguments(arguments, "FILE")
    with session(url, key) as client:
        answer = client.compare(rows_in(file), target=target, **options)
    printing.json(answer) if as_json else printing.comparison(answer)


@app.command()
def models(
    delete: Annotated[str | None, typer.Option(help="Delete this model first.")] = None,
    url: Url = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """List the stored models, newest first."""
    from leastwise.cli import printing
    from leastwise.schemas import ModelPage

    with session(url, key) as client:
        if delete:
            client.delete(delete)
        page = ModelPage(models=list(client.models()), next=None)
    printing.json(page) if as_json else printing.models(page)


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="How many processes.")] = 1,
    root_path: Annotated[
        str | None,
        typer.Option(help="The path under which a proxy serves it, such as /regression."),
    ] = None,
) -> None:
    """Start the service. Its other settings are LEASTWISE_* variables."""
    from leastwise import server

    if root_path is not None:
        os.environ["LEASTWISE_ROOT_PATH"] = root_path
    with explained():
        server.serve(host, port, workers)


@app.command("key")
def show_key() -> None:
    """Print the API key of the service that runs, or will run, on this machine."""
    from leastwise.apikey import generated_key
    from leastwise.settings import KEY_OFF, Settings

    with explained():
        settings = Settings()
        if settings.api_key == KEY_OFF:
            raise SystemExit("There is no key, since LEASTWISE_API_KEY is `off`.")
        print(settings.api_key or generated_key(settings))
