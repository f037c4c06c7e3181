"""Models in memory, written through to a store."""

import re
import threading
from collections import OrderedDict
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from leastwise.answers.schemas import ModelPage
from leastwise.core.errors import InvalidRequest, ModelNotFound, RegistryFull, StoreUnavailable
from leastwise.core.work import checkpoint
from leastwise.models.model import ID_PATTERN, Model
from leastwise.models.stored.document import dump, load
from leastwise.registry.listing import listing_of, page_of
from leastwise.registry.store import AliasMove, Receipt, Store, alias_moved, not_found

ALIAS_PATTERN = "[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
_SYNC_SECONDS = 0.25


def _footprint(document: bytes) -> int:
    """A model's objects, and the indexes it builds on first use, outweigh its document."""
    return 2 * len(document) + 16_384


def require_alias_name(name: str) -> None:
    if not re.fullmatch(ALIAS_PATTERN, name) or re.fullmatch(f"{ID_PATTERN}|import", name):
        raise InvalidRequest(
            "An alias is up to 64 letters, digits, dots, dashes and underscores, starts with a "
            "letter or a digit, and is neither `import` nor shaped like an id."
        )


@dataclass(frozen=True)
class Entry:
    """A model, with the bytes that the store keeps of it."""

    model: Model
    document: bytes
    listing: bytes

    @classmethod
    def of(cls, model: Model) -> "Entry":
        return cls(model, dump(model), listing_of(model))


class Registry:
    """Safe across threads. Only `cached` never waits for the store.

    A background thread follows the deletes and alias changes of other processes.
    """

    def __init__(self, store: Store, max_bytes: int) -> None:
        self.store, self.used_bytes = store, 0
        self._max_bytes = max_bytes
        self._models: OrderedDict[str, tuple[Model, int]] = OrderedDict()  # least recent first
        self._aliases: dict[str, str] = {}
        self._revision: int | None = None
        self._lock, self._alias_lock = threading.RLock(), threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._follow, name="leastwise-registry", daemon=True).start()

    def cached(self, name: str) -> Model | None:
        with self._lock:
            model_id = self._aliases.get(name, name)
            if (entry := self._models.get(model_id)) is None:
                return None
            self._models.move_to_end(model_id)
            return entry[0]

    def get(self, name: str) -> Model:
        if model := self.cached(name):
            return model
        model_id = self.resolve(name)
        if model := self.cached(model_id):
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
        self._hold(model, _footprint(document))
        self._revision = None  # it may have been deleted meanwhile, so look again
        return model

    def resolve(self, name: str) -> str:
        return name if re.fullmatch(ID_PATTERN, name) else self.alias(name)

    def alias(self, name: str) -> str:
        if (model_id := self.aliases().get(name)) is None:
            raise not_found(name)
        return model_id

    def page(
        self, cursor: str | None, limit: int, method: str | None = None, target: str | None = None
    ) -> ModelPage:
        return page_of(self.store, self.get, cursor, limit, method, target)

    def start_update(self, name: str, alias: str | None) -> tuple[Model, AliasMove | None]:
        """The model to update, and a move of `alias` that fails if it would drop another update."""
        aliases = self.aliases()  # not as cached: another worker may just have moved one
        parent = self.get(aliases.get(name, name))
        if alias is None:
            return parent, None
        named = aliases.get(alias, "")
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

    def add(
        self, entry: Entry, alias: AliasMove | None = None, receipt: Receipt | None = None
    ) -> None:
        size = _footprint(entry.document)
        checkpoint()  # nobody is waiting for the id of a stopped request
        # Without a store nothing can be loaded again, so nothing is evicted.
        with nullcontext() if self.store.durable else self._lock:
            if not self.store.durable and self.used_bytes + size > self._max_bytes:
                raise RegistryFull(
                    f"The registry would pass its {self._max_bytes:,} bytes, so the model was not "
                    "kept. Delete models, or raise LEASTWISE_REGISTRY_BYTES."
                )
            self.store.put(entry.model.id, entry.document, entry.listing, alias, receipt)
            self._hold(entry.model, size)
        if alias:
            try:
                self.aliases()
            except StoreUnavailable:  # the write stands, so the request must not fail
                self._aliases = self._aliases | {alias.name: entry.model.id}

    def delete(self, name: str) -> None:
        model_id = self.resolve(name)
        self.store.delete(model_id)
        self._forget(model_id)

    def aliases(self) -> dict[str, str]:
        with self._alias_lock:  # so that an older reading never replaces a newer one
            self._aliases = aliases = self.store.aliases()
        return aliases

    def set_alias(self, name: str, target: str) -> str:
        require_alias_name(name)
        model_id = self.resolve(target)
        self.store.set_alias(name, model_id)
        self.aliases()
        return model_id

    def delete_alias(self, name: str) -> None:
        if not self.store.delete_alias(name):
            raise not_found(name)
        self.aliases()

    def close(self) -> None:
        self._closed.set()
        self.store.close()

    def _hold(self, model: Model, size: int) -> None:
        with self._lock:
            self._forget(model.id)
            if size <= self._max_bytes:
                while self.used_bytes + size > self._max_bytes:
                    self._forget(next(iter(self._models)))
                self._models[model.id] = model, size
                self.used_bytes += size

    def _forget(self, model_id: str) -> None:
        with self._lock:
            if entry := self._models.pop(model_id, None):
                self.used_bytes -= entry[1]

    def _follow(self) -> None:
        while not self._closed.wait(_SYNC_SECONDS):
            try:
                if (revision := self.store.revision()) == self._revision:
                    continue
                self._revision = revision
                self.aliases()
                with self._lock:
                    held = list(self._models)
                for model_id in self.store.missing(held):
                    self._forget(model_id)
            except (StoreUnavailable, RegistryFull):
                self._revision = None  # what is in memory still predicts
