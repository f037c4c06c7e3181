"""Commands that learn from a file."""

from leastwise.cli.arguments import (
    File,
    IdempotencyKey,
    Json,
    Key,
    ModelAndFile,
    Url,
    split_with_rows,
)
from leastwise.cli.session import printing, session


def fit(
    arguments: File,
    idempotency_key: IdempotencyKey = None,
    url: Url = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Fit a model to a file, and store it."""
    _, rows, options = split_with_rows(arguments)
    options = {"predictions": str(as_json)} | options
    is_request = isinstance(rows, str) and rows.lower().endswith((".json", ".npz"))
    if url is None and idempotency_key is None and "source" not in options and not is_request:
        from leastwise.cli.direct import fit_here

        model = fit_here(rows, options)
    else:
        with session(url, key) as client:
            model = client.fit(rows, idempotency_key=idempotency_key, **options)
    printing.json(model) if as_json else printing.report(model, options.get("alias"))


def update(
    arguments: ModelAndFile,
    idempotency_key: IdempotencyKey = None,
    url: Url = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Make a new model from an old one and more rows."""
    (parent,), rows, options = split_with_rows(arguments, "MODEL")
    options = {"predictions": as_json} | options
    with session(url, key) as client:
        model = client.update(parent, rows, idempotency_key=idempotency_key, **options)
    printing.json(model) if as_json else printing.report(model, options.get("alias"))


def compare(arguments: File, url: Url = None, key: Key = None, as_json: Json = False) -> None:
    """Rank the methods by their error on held-out rows."""
    _, rows, options = split_with_rows(arguments)
    with session(url, key) as client:
        answer = client.compare(rows, **options)
    printing.json(answer) if as_json else printing.comparison(answer)


def bias_variance(arguments: File, url: Url = None, key: Key = None, as_json: Json = False) -> None:
    """Resample to measure a method's bias and variance."""
    _, rows, options = split_with_rows(arguments)
    with session(url, key) as client:
        answer = client.bias_variance(rows, **options)
    printing.json(answer) if as_json else printing.bias_variance(answer)
