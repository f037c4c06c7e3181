"""The commands that work with models, in the order of `leastwise --help`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from leastwise.cli.arguments import rows_in, split_arguments, split_with_rows, with_options_of
from leastwise.cli.session import Session, command
from leastwise.core.terminal import show_status

ModelName = Annotated[str, Argument(metavar="MODEL", help="An id or an alias.")]
Output = Annotated[Path | None, Option("--output", "-o", help="Write to this file.")]
IdempotencyKey = Annotated[
    str | None, Option(help="Run again with the same key, the command stores no second model.")
]
# Each of these lists also catches the options that only the service knows.
File = Annotated[list[str], Argument(metavar="FILE", help="A table; - for standard input.")]
ModelAndFile = Annotated[
    list[str], Argument(metavar="MODEL FILE", help="An id or an alias, and the new rows.")
]


@command(**with_options_of("fit_model"))
def fit(session: Session, arguments: File, idempotency_key: IdempotencyKey = None) -> None:
    """Fit a model to a file, and store it."""
    _, rows, options = split_with_rows(arguments)
    options = {"predictions": str(session.as_json)} | options
    is_request = isinstance(rows, str) and rows.lower().endswith((".json", ".npz"))
    if (
        session.url is None
        and idempotency_key is None
        and "source" not in options
        and not is_request
    ):
        from leastwise.cli.direct import fit_here

        model = fit_here(rows, options)
    else:
        model = session.client.fit(rows, idempotency_key=idempotency_key, **options)
    session.print(model, alias=options.get("alias"))


@command(**with_options_of("predict"))
def predict(
    session: Session,
    arguments: ModelAndFile,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write a .csv, .parquet or .json file.")
    ] = None,
) -> None:
    """Predict the rows of a file."""

    def on_written(size: int) -> None:
        show_status(f"Writing: {size / 1e6:,.0f} MB")

    (model,), rows, options = split_with_rows(arguments, "MODEL")
    if output is None:
        return session.print(session.client.predict(model, rows, **options))
    headers = session.client.predict_to_file(model, rows, output, on_written=on_written, **options)
    count = f"{int(headers['leastwise-rows']):,} rows to " if "leastwise-rows" in headers else ""
    source = f", from model {headers['leastwise-model']}" if "leastwise-model" in headers else ""
    session.close()
    typer.echo(f"Wrote {count}{output}{source}", err=True)
    if codes := headers.get("leastwise-notes"):
        typer.echo(f"Notes: {codes}. A .json output has their text.", err=True)
    return None


@command(**with_options_of("evaluate"))
def evaluate(session: Session, arguments: ModelAndFile) -> None:
    """Measure a model's error on rows with known targets."""
    (model,), rows, options = split_with_rows(arguments, "MODEL")
    options = {"predictions": session.as_json} | options
    session.print(session.client.evaluate(model, rows, **options))


@command(**with_options_of("update_model"))
def update(
    session: Session, arguments: ModelAndFile, idempotency_key: IdempotencyKey = None
) -> None:
    """Make a new model from an old one and more rows."""
    (parent,), rows, options = split_with_rows(arguments, "MODEL")
    options = {"predictions": session.as_json} | options
    model = session.client.update(parent, rows, idempotency_key=idempotency_key, **options)
    session.print(model, alias=options.get("alias"))


@command(**with_options_of("compare"))
def compare(session: Session, arguments: File) -> None:
    """Rank the methods by their error on held-out rows."""
    _, rows, options = split_with_rows(arguments)
    session.print(session.client.compare(rows, **options))


@command(**with_options_of("bias_variance"))
def bias_variance(session: Session, arguments: File) -> None:
    """Resample to measure a method's bias and variance."""
    _, rows, options = split_with_rows(arguments)
    session.print(session.client.bias_variance(rows, **options))


@command()
def show(session: Session, model: ModelName) -> None:
    """Print a stored model's report."""
    session.print(session.client.get(model))


@command("test", context_settings={"ignore_unknown_options": True})  # one may start with a minus
def hypothesis_test(
    session: Session,
    model: ModelName,
    hypotheses: Annotated[list[str], Argument(help="Equations such as 'a = 2 * b'.")],
) -> None:
    """Test linear hypotheses on a model's coefficients, each alone and all together."""
    session.print(session.client.test(model, *hypotheses))


@command(has_json=False)
def table(
    session: Session,
    models: Annotated[list[str], Argument(help="Ids or aliases.")],
    format: Annotated[
        Literal["text", "markdown", "latex"] | None,
        Option(help="By default as the output's name suggests, or text."),
    ] = None,
    output: Output = None,
) -> None:
    """Print several models' coefficients side by side."""
    suggested: Any = {".md": "markdown", ".tex": "latex"}.get(output.suffix if output else "")
    text = session.client.table(*models, format=format or suggested or "text")
    session.write(f"{text}\n".encode(), output)


@command()
def path(session: Session, model: ModelName) -> None:
    """Print the error at each value that tuning tried."""
    session.print(session.client.path(model))


@command()
def effects(
    session: Session,
    model: ModelName,
    member: Annotated[str | None, Option(help="After a fit with --by: whose.")] = None,
) -> None:
    """Print each curve or table of levels of a model."""
    session.print(session.client.effects(model, member))


@command()
def members(session: Session, model: ModelName) -> None:
    """List the model of each value, after a fit with --by."""
    found, terms = list(session.client.members(model)), session.client.get(model).terms
    session.print({"members": found}, terms=terms)


@command(has_json=False, **with_options_of("read_plot"))
def plot(
    session: Session,
    arguments: Annotated[
        list[str],
        Argument(
            metavar="MODEL [KIND]",
            help="KIND is fit, residuals, effects, coefficients, path, cv or forecast.",
        ),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="An .svg or .png file. Default: print SVG.")
    ] = None,
) -> None:
    """Draw a plot of a model."""
    (model, *kind), options = split_arguments(arguments, "MODEL", optional="KIND")
    image_format: Any = output.suffix[1:].lower() if output else "svg"
    if image_format not in ("svg", "png"):
        raise typer.BadParameter("End the output's name with .svg or .png.")
    options = {"kind": kind[0] if kind else "fit", "format": image_format} | options
    session.write(session.client.plot(model, **options), output)


@command(has_json=False, **with_options_of("export_model"))
def export(
    session: Session,
    arguments: Annotated[list[str], Argument(metavar="MODEL", help="An id or an alias.")],
    output: Output = None,
) -> None:
    """Write a model as JSON, or with --format as sql or onnx."""
    (model,), options = split_arguments(arguments, "MODEL")
    if "dialect" in options or "table" in options:
        options.setdefault("format", "sql")
    if output and output.suffix.lower() in (".sql", ".onnx"):
        options.setdefault("format", output.suffix[1:].lower())
    content = session.client.export_model(model, **options)
    is_text = options.get("format") != "onnx"
    session.write(content.removesuffix(b"\n") + b"\n" if is_text else content, output)


@command("import")
def import_model(
    session: Session,
    file: Annotated[str, Argument(help="What `leastwise export` wrote; - for stdin.")],
    alias: Annotated[str | None, Option(help="Point this name at the new model.")] = None,
    description: Annotated[str | None, Option(help="In place of the export's own.")] = None,
) -> None:
    """Store an exported model, under a new id."""
    content = rows_in(file)
    document = content if isinstance(content, bytes) else Path(content).read_bytes()
    model = session.client.import_model(document, alias, description)
    session.print(model, alias=alias, is_copy=True)


@command()
def models(
    session: Session,
    method: Annotated[str | None, Option(help="Only models of this method.")] = None,
    target: Annotated[str | None, Option(help="Only models of this target.")] = None,
    delete: Annotated[str | None, Option(help="Delete this model first.")] = None,
) -> None:
    """List the stored models, newest first."""
    from leastwise.answers.schemas import ModelPage

    if delete:
        session.client.delete(delete)
    found = list(session.client.models(method=method, target=target))
    session.print(ModelPage(models=found, next=None))


@command(has_json=False)
def delete(
    session: Session,
    models: Annotated[list[str], Argument(help="Ids of models that no alias names.")],
) -> None:
    """Delete models."""
    for model in models:
        session.client.delete(model)


@command()
def alias(
    session: Session,
    name: str,
    model: Annotated[str | None, Argument(help="The model that it is to name.")] = None,
    delete: Annotated[bool, Option("--delete", help="Remove it, and keep its model.")] = False,
    back: Annotated[
        bool, Option("--back", help="Return to the model before. Repeat to go further.")
    ] = False,
    history: Annotated[bool, Option("--history", help="List what it has named.")] = False,
) -> None:
    """Point a name at a model, read it, move it back, or remove it."""
    if delete + back + bool(model) > 1:
        raise typer.BadParameter("Give a model, --back or --delete, and only one of them.")
    client = session.client
    if delete:
        client.delete_alias(name)
    elif back:
        session.print(client.move_alias_back(name), history=history)
    else:
        session.print(
            client.set_alias(name, model) if model else client.alias(name), history=history
        )


@command()
def aliases(session: Session) -> None:
    """List the aliases."""
    from leastwise.answers.schemas import AliasList, ListedAlias

    found = [ListedAlias(name=name, id=id) for name, id in session.client.aliases().items()]
    session.print(AliasList(aliases=found))
