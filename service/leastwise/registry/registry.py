"""Models in memory, written through to a store."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import orjson

from leastwise.answers.schemas import Alias, ListedModel, ModelPage
from leastwise.core.errors import (
    AliasMoved,
    InvalidRequest,
    ModelNotFound,
    NoEarlierModel,
    Note,
    RegistryFull,
    StoreUnavailable,
    quoted,
)
from leastwise.models.model import ID_PATTERN, Model
from leastwise.models.report import Listing
from leastwise.models.stored.document import dump, load
from leastwise.registry.cache import Cache
from leastwise.registry.history import described, notes_on_move, previous
from leastwise.registry.store import AliasMove, Item, Move, Receipt, Store, alias_moved, not_found

ALIAS_PATTERN = "[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
_SCAN_ROWS = 1_000  # at a time, while a filter looks for its matches
_LISTED = set(Listing.model_fields)
_SEARCHED = ("id", "method", "target", "description", "file_name")


def _listing_of(model: Model) -> dict[str, Any]:
    """Describe a model for lists, which the store can then give without loading it."""
    errors = {"cv_mse": model.report.cv_mse, "held_out_rmse": model.held_out_rmse}
    return model.report.model_dump(mode="json", include=_LISTED) | errors


def require_alias_name(name: str) -> None:
    if not re.fullmatch(ALIAS_PATTERN, name) or re.fullmatch(f"{ID_PATTERN}|import", name):
        raise InvalidRequest(
            "An alias is up to 64 letters, digits, dots, dashes and underscores, starts with a "
            "letter or a digit, and is neither `import` nor shaped like an id."
        )


@dataclass(frozen=True)
class Entry(Item):
    """A new model, with what the store keeps of it."""

    model: Model = field(kw_only=True)

    @classmethod
    def of(
        cls, model: Model, alias: AliasMove | None = None, receipt: Receipt | None = None
    ) -> "Entry":
        listing = orjson.dumps(_listing_of(model))
        return cls(model.id, dump(model), listing, alias, receipt, model=model)


class Registry:
    """The models and aliases in a store, behind a cache, for any thread."""

    def __init__(self, store: Store, max_bytes: int) -> None:
        self.store, self.cache = store, Cache(store, max_bytes)

    def get(self, name: str) -> Model:
        """Return the model with this id or alias, and load it if it is not in memory."""
        if model := self.cache.get(name) or self.cache.get(model_id := self.resolve(name)):
            return model
        if (document := self.store.get(model_id)) is None:
            raise not_found(name)
        try:
            model = load(document)
        except ValueError:
            raise StoreUnavailable(
                "The stored model is damaged, or comes from a later version. Restore the store "
                "from a backup, upgrade, or delete the model."
            ) from None
        self.cache.hold(model, document)
        self.cache.recheck()  # it may have been deleted meanwhile
        return model

    def resolve(self, name: str) -> str:
        """Return the id that a name stands for. An alias is read from the store."""
        model_id = name if re.fullmatch(ID_PATTERN, name) else self.cache.read_alias(name)
        if model_id is None:
            raise not_found(name)
        return model_id

    def page(
        self,
        cursor: str | None,
        limit: int,
        method: str | None = None,
        target: str | None = None,
        search: str | None = None,
    ) -> ModelPage:
        """List the newest models before `cursor`, without loading them.

        `search` is any part of a model's id, method, target, description, file name or aliases.
        """
        aliases = defaultdict[str, list[str]](list)
        for name, model_id in sorted(self.store.aliases().items()):
            aliases[model_id].append(name)

        def matches(listing: dict[str, Any]) -> bool:
            same_target = target is None or listing["target"].casefold() == target.casefold()
            texts = [*(listing.get(name) or "" for name in _SEARCHED), *aliases[listing["id"]]]
            is_found = not search or any(search.casefold() in text.casefold() for text in texts)
            return same_target and is_found and method in (None, listing["method"])

        def completed(listing: dict[str, Any]) -> ListedModel:
            if "held_out_rmse" not in listing:  # 0.1.0 kept it in the model alone
                with suppress(ModelNotFound, StoreUnavailable):
                    listing = _listing_of(self.get(listing["id"]))
            return ListedModel.model_validate(listing | {"aliases": aliases[listing["id"]]})

        step = limit + 1 if method is None and target is None and not search else _SCAN_ROWS
        stored = self._newest_first(int(cursor) if cursor else None, step)
        found = list(islice((entry for entry in stored if matches(entry[1])), limit + 1))
        later = str(found[-2][0]) if len(found) > limit else None
        return ModelPage(models=[completed(listing) for _, listing in found[:limit]], next=later)

    def _newest_first(self, before: int | None, step: int) -> Iterator[tuple[int, Any]]:
        while page := self.store.page(before, step):
            yield from ((serial, orjson.loads(listing)) for serial, listing in page)
            before = page[-1][0]

    def start_update(self, name: str, alias: str | None) -> tuple[Model, AliasMove | None]:
        """Return the model to update, and a move of `alias` that fails if it drops an update."""
        # Not as cached, since another worker may just have moved an alias.
        parent = self.get(self.resolve(name))
        if alias is None:
            return parent, None
        named = parent.id if alias == name else self.cache.read_alias(alias) or ""
        if named and self._is_update_of(named, parent):
            raise alias_moved(alias)
        return parent, AliasMove(alias, only_from=named)

    def _is_update_of(self, model_id: str, ancestor: Model) -> bool:
        with suppress(ModelNotFound):
            report = self.get(model_id).report
            while report.parent and report.created_at >= ancestor.report.created_at:
                if report.parent == ancestor.id:
                    return True
                report = self.get(report.parent).report
        return False

    def add(self, entry: Entry) -> None:
        """Store an entry, or raise the reason for which `add_all` refuses it."""
        if refusals := list(filter(None, self.add_all([entry]))):
            raise refusals.pop()  # left in a variable, it would keep the fit's arrays in a cycle

    def add_all(self, entries: Sequence[Entry]) -> list[Exception | None]:
        """Store entries together. Return for each None, or why it was refused."""
        if self.store.durable:
            return self._write_through(entries)
        with self.cache.lock:  # without a store nothing can be loaded again, so nothing is evicted
            return [self._no_room(entry) or self._write_through([entry])[0] for entry in entries]

    def _no_room(self, entry: Entry) -> RegistryFull | None:
        if self.cache.has_room(entry.document):
            return None
        return RegistryFull(
            f"The registry would pass its {self.cache.max_bytes:,} bytes, so the model was not "
            "kept. Delete models, or raise LEASTWISE_REGISTRY_BYTES."
        )

    def _write_through(self, entries: Sequence[Entry]) -> list[Exception | None]:
        before, refusals = self.cache.revision, self.store.put_all(entries)
        stored = [entry for entry, refusal in zip(entries, refusals, strict=True) if not refusal]
        for entry in stored:
            self.cache.hold(entry.model, entry.document)
        if moves := [(entry.alias.name, entry.model_id) for entry in stored if entry.alias]:
            self.cache.note_own(before, moves)
        return refusals

    def delete(self, name: str) -> None:
        before, model_id = self.cache.revision, self.resolve(name)
        self.store.delete(model_id)
        self.cache.forget(model_id)
        self.cache.note_own(before, [(model_id, None)])

    def aliases(self) -> dict[str, str]:
        return self.cache.read_aliases()

    def _history(self, name: str) -> tuple[list[Move], set[str]]:
        """Return an alias's moves, and which of their models have been deleted."""
        if not (moves := self.store.history(name)):
            raise not_found(name)
        return moves, self.store.missing({move.id for move in moves})

    def describe_alias(self, name: str) -> Alias:
        return described(name, *self._history(name))

    def set_alias(self, name: str, target: str) -> Alias:
        require_alias_name(name)
        return self._move(AliasMove(name), self.resolve(target))

    def move_back(self, name: str) -> Alias:
        """Point an alias at the model that it named before. Another step goes further back."""
        history, deleted = self._history(name)
        if not (model_id := previous(history, deleted)):
            raise NoEarlierModel(
                f"The alias {quoted(name)} has no earlier model that is still stored. "
                "Point it at a model by id."
            )
        try:
            return self._move(AliasMove(name, only_from=history[0].id, back=True), model_id)
        except AliasMoved:
            raise AliasMoved(
                f"Another request has just moved the alias {quoted(name)}, so it was not moved "
                "back. Read its history before you try again."
            ) from None

    def _move(self, move: AliasMove, model_id: str) -> Alias:
        notes = []
        with suppress(StoreUnavailable):  # a damaged model may be named all the same
            notes = self.notes_on_move(move.name, self.get(model_id))
        before = self.cache.revision
        self.store.set_alias(move, model_id)
        self.cache.note_own(before, [(move.name, model_id)])
        return self.describe_alias(move.name).model_copy(update={"notes": notes})

    def notes_on_move(self, name: str, model: Model) -> list[Note]:
        """Say what an alias's callers should know if it now moved to this model."""
        with suppress(ModelNotFound, StoreUnavailable):
            return notes_on_move(name, self.get(self.resolve(name)), model)
        return []

    def delete_alias(self, name: str) -> None:
        before = self.cache.revision
        if not self.store.delete_alias(name):
            raise not_found(name)
        self.cache.note_own(before, [(name, None)])

    def close(self) -> None:
        self.cache.close()
        self.store.close()
