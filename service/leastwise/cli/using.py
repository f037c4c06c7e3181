"""Commands that put a stored model to work."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from leastwise.cli.arguments import (
    Json,
    Key,
    Model,
    ModelAndFile,
    Output,
    Url,
    split_arguments,
    split_with_rows,
)
from leastwise.cli.session import explained, printing, session
from leastwise.core.terminal import show_status


def predict(
    arguments: ModelAndFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a .csv, .parquet or .json file.")
    ] = None,
    url: Url = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Predict the rows of a file."""

    def on_written(size: int) -> None:
        show_status(f"Writing: {size / 1e6:,.0f} MB")

    (model,), rows, options = split_with_rows(arguments, "MODEL")
    if output:
        with session(url, key) as client:
            headers = client.predict_to_file(model, rows, output, on_written=on_written, **options)
        return printing.written(output, headers)
    with session(url, key) as client:
        answer = client.predict(model, rows, **options)
    return printing.json(answer) if as_json else printing.predictions(answer)


def evaluate(
    arguments: ModelAndFile, url: Url = None, key: Key = None, as_json: Json = False
) -> None:
    """Measure a model's error on rows with known targets."""
    (model,), rows, options = split_with_rows(arguments, "MODEL")
    with session(url, key) as client:
        answer = client.evaluate(model, rows, **({"predictions": as_json} | options))
    printing.json(answer) if as_json else printing.evaluation(answer)


def show(model: Model, url: Url = None, key: Key = None, as_json: Json = False) -> None:
    """Print a stored model's report."""
    with session(url, key) as client:
        report = client.get(model)
    printing.json(report) if as_json else printing.report(report, None)


def path(model: Model, url: Url = None, key: Key = None, as_json: Json = False) -> None:
    """Print the error at each value that tuning tried."""
    with session(url, key) as client:
        answer = client.path(model)
    printing.json(answer) if as_json else printing.path(answer)


def effects(
    model: Model,
    member: Annotated[str | None, typer.Option(help="After a fit with --by: whose.")] = None,
    url: Url = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Print each curve or table of levels of an additive model."""
    with session(url, key) as client:
        answer = client.effects(model, member)
    printing.json(answer) if as_json else printing.effects(answer)


def members(model: Model, url: Url = None, key: Key = None, as_json: Json = False) -> None:
    """List the model of each value, after a fit with --by."""
    with session(url, key) as client:
        found, terms = list(client.members(model)), client.get(model).terms
    printing.json({"members": found}) if as_json else printing.members(found, terms)


def hypothesis_test(
    model: Model,
    hypotheses: Annotated[list[str], typer.Argument(help="Equations such as 'a = 2 * b'.")],
    url: Url = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Test linear hypotheses on a model's coefficients, each alone and all together."""
    with session(url, key) as client:
        answer = client.test(model, *hypotheses)
    printing.json(answer) if as_json else printing.hypotheses(answer)


def table(
    models: Annotated[list[str], typer.Argument(help="Ids or aliases.")],
    format: Annotated[
        Literal["text", "markdown", "latex"] | None,
        typer.Option(help="By default as the output's name suggests, or text."),
    ] = None,
    output: Output = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Print several models' coefficients side by side."""
    suggested: Any = {".md": "markdown", ".tex": "latex"}.get(output.suffix if output else "")
    with session(url, key) as client:
        text = client.table(*models, format=format or suggested or "text")
    _deliver(f"{text}\n".encode(), output)


def plot(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL [KIND]",
            help="KIND is fit, residuals, effects, coefficients, path or cv.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="An .svg or .png file. Default: print SVG."),
    ] = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Draw a plot of a model."""
    (model, *kind), options = split_arguments(arguments, "MODEL", optional="KIND")
    image_format: Any = output.suffix[1:].lower() if output else "svg"
    if image_format not in ("svg", "png"):
        raise typer.BadParameter("End the output's name with .svg or .png.")
    options = {"kind": kind[0] if kind else "fit", "format": image_format} | options
    with session(url, key) as client:
        image = client.plot(model, **options)
    _deliver(image, output)


def export(
    arguments: Annotated[list[str], typer.Argument(metavar="MODEL", help="An id or an alias.")],
    output: Output = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Write a model as JSON, or with --format as sql or onnx."""
    (model,), options = split_arguments(arguments, "MODEL")
    if "dialect" in options or "table" in options:
        options.setdefault("format", "sql")
    if output and output.suffix.lower() in (".sql", ".onnx"):
        options.setdefault("format", output.suffix[1:].lower())
    with session(url, key) as client:
        content = client.export_model(model, **options)
    is_text = options.get("format") != "onnx"
    _deliver(content.removesuffix(b"\n") + b"\n" if is_text else content, output)


def _deliver(content: bytes, output: Path | None) -> None:
    from leastwise.client.transfer import whole_file

    if output is None:
        sys.stdout.buffer.write(content)
        return
    with explained(), whole_file(output) as file:
        file.write(content)
