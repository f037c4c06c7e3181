"""The list of models, read without loading the models."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import orjson

from leastwise.answers.schemas import ListedModel, ModelPage
from leastwise.core.errors import ModelNotFound, StoreUnavailable
from leastwise.models.model import Model
from leastwise.registry.store import Store

_SCAN_ROWS = 1_000  # at a time, while a filter looks for its matches


def listing_of(model: Model) -> bytes:
    """The JSON from which a model is listed."""
    report = model.report
    errors = {"cv_mse": report.cv_mse, "held_out_rmse": model.held_out_rmse}
    return orjson.dumps(report.listing().model_dump(mode="json") | errors)


def _newest_first(store: Store, before: int | None, step: int) -> Iterator[tuple[int, Any]]:
    while page := store.page(before, step):
        yield from ((serial, orjson.loads(listing)) for serial, listing in page)
        before = page[-1][0]


def page_of(
    store: Store,
    load: Callable[[str], Model],
    cursor: str | None,
    limit: int,
    method: str | None,
    target: str | None,
) -> ModelPage:
    """The newest models before `cursor`, of `method` and `target` where those are given."""

    def matches(listing: dict[str, Any]) -> bool:
        same_target = target is None or listing["target"].casefold() == target.casefold()
        return same_target and method in (None, listing["method"])

    step = limit + 1 if method is None and target is None else _SCAN_ROWS
    stored = _newest_first(store, int(cursor) if cursor else None, step)
    found = list(islice((entry for entry in stored if matches(entry[1])), limit + 1))
    aliases = defaultdict(list)
    for name, model_id in sorted(store.aliases().items()):
        aliases[model_id].append(name)

    def completed(listing: dict[str, Any]) -> ListedModel:
        if "held_out_rmse" not in listing:  # 0.1.0 kept it in the model alone
            with suppress(ModelNotFound, StoreUnavailable):
                listing = orjson.loads(listing_of(load(listing["id"])))
        return ListedModel.model_validate(listing | {"aliases": aliases[listing["id"]]})

    later = str(found[-2][0]) if len(found) > limit else None
    return ModelPage(models=[completed(listing) for _, listing in found[:limit]], next=later)
