"""Commands that list, name, import and delete models."""

from pathlib import Path
from typing import Annotated

import typer

from leastwise.cli.arguments import Json, Key, Url, rows_in
from leastwise.cli.session import printing, session


def import_model(
    file: Annotated[str, typer.Argument(help="What `leastwise export` wrote; - for stdin.")],
    alias: Annotated[str | None, typer.Option(help="Point this name at the new model.")] = None,
    description: Annotated[str | None, typer.Option(help="In place of the export's own.")] = None,
    url: Url = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Store an exported model, under a new id."""
    content = rows_in(file)
    with session(url, key) as client:
        document = content if isinstance(content, bytes) else Path(content).read_bytes()
        report = client.import_model(document, alias, description)
    printing.json(report) if as_json else printing.imported(report, alias)


def models(
    method: Annotated[str | None, typer.Option(help="Only models of this method.")] = None,
    target: Annotated[str | None, typer.Option(help="Only models of this target.")] = None,
    delete: Annotated[str | None, typer.Option(help="Delete this model first.")] = None,
    url: Url = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """List the stored models, newest first."""
    from leastwise.answers.schemas import ModelPage

    with session(url, key) as client:
        if delete:
            client.delete(delete)
        page = ModelPage(models=list(client.models(method=method, target=target)), next=None)
    printing.json(page) if as_json else printing.models(page)


def delete(
    models: Annotated[list[str], typer.Argument(help="Ids of models that no alias names.")],
    url: Url = None,
    key: Key = None,
) -> None:
    """Delete models."""
    with session(url, key) as client:
        for model in models:
            client.delete(model)


def alias(
    name: str,
    model: Annotated[str | None, typer.Argument(help="The model that it is to name.")] = None,
    delete: Annotated[
        bool, typer.Option("--delete", help="Remove it, and keep its model.")
    ] = False,
    back: Annotated[
        bool, typer.Option("--back", help="Return to the model before. Repeat to go further.")
    ] = False,
    history: Annotated[bool, typer.Option("--history", help="List what it has named.")] = False,
    url: Url = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Point a name at a model, read it, move it back, or remove it."""
    if delete + back + bool(model) > 1:
        raise typer.BadParameter("Give a model, --back or --delete, and only one of them.")
    with session(url, key) as client:
        if delete:
            return client.delete_alias(name)
        if back:
            found = client.move_alias_back(name)
        else:
            found = client.set_alias(name, model) if model else client.alias(name)
    return printing.json(found) if as_json else printing.alias(found, with_history=history)


def aliases(url: Url = None, key: Key = None, as_json: Json = False) -> None:
    """List the aliases."""
    with session(url, key) as client:
        found = [{"name": name, "id": model_id} for name, model_id in client.aliases().items()]
    printing.json({"aliases": found}) if as_json else printing.aliases(found)
