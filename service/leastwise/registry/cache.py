"""The models and aliases that one process holds in memory, kept in step with the store."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress

from leastwise.core.errors import RegistryFull, StoreUnavailable
from leastwise.models.model import Model
from leastwise.registry.store import Store

_SYNC_SECONDS = 0.25
_SETTLING_SECONDS = 0.05  # for a change of this process's own to be noted


def _footprint(document: bytes) -> int:
    """Estimate a model's memory. Its objects and its lazy indexes outweigh its document."""
    return 2 * len(document) + 16_384


class Cache:
    """The most recently used models, and the aliases, for any thread.

    A background thread follows the deletes and alias changes of other processes.
    """

    def __init__(self, store: Store, max_bytes: int) -> None:
        self._store, self.max_bytes, self.used_bytes = store, max_bytes, 0
        self._models: OrderedDict[str, tuple[Model, int]] = OrderedDict()  # least recent first
        self._aliases: dict[str, str] = {}
        self.revision: int | None = None  # the store's, as far as the cache has followed it
        # The store is read under the second lock, so an older reading never replaces a newer one.
        self.lock, self._alias_lock = threading.RLock(), threading.RLock()
        self._closed = threading.Event()
        threading.Thread(target=self._follow, name="leastwise-registry", daemon=True).start()

    def get(self, name: str) -> Model | None:
        """Return the model with this id or alias if it is held. It never waits for the store."""
        with self.lock:
            model_id = self._aliases.get(name, name)
            if (held := self._models.get(model_id)) is None:
                return None
            self._models.move_to_end(model_id)
            return held[0]

    def has_room(self, document: bytes) -> bool:
        return self.used_bytes + _footprint(document) <= self.max_bytes

    def hold(self, model: Model, document: bytes) -> None:
        """Hold a model in place of the least recently used ones, unless it is too large alone."""
        with self.lock:
            self.forget(model.id)
            if (size := _footprint(document)) <= self.max_bytes:
                while not self.has_room(document):
                    self.forget(next(iter(self._models)))
                self._models[model.id] = model, size
                self.used_bytes += size

    def forget(self, model_id: str) -> None:
        with self.lock:
            if held := self._models.pop(model_id, None):
                self.used_bytes -= held[1]

    def read_alias(self, name: str) -> str | None:
        """Read an alias from the store, and hold it."""
        with self._alias_lock:
            self._hold_alias(name, model_id := self._store.alias(name))
        return model_id

    def read_aliases(self) -> dict[str, str]:
        """Read all aliases from the store, and hold them."""
        with self._alias_lock:
            aliases = self._store.aliases()
            self._aliases = aliases.copy()
        return aliases

    def _hold_alias(self, name: str, model_id: str | None) -> None:
        if model_id:
            self._aliases[name] = model_id
        else:
            self._aliases.pop(name, None)

    def note_own(self, before: int | None, moves: Sequence[tuple[str, str | None]]) -> None:
        """Follow the changes that this process has made since it saw the revision `before`.

        Each is a name and the id that it now stands for, if any. If the store has had no other
        changes, the background thread need not read every alias again.
        """
        with self._alias_lock, suppress(StoreUnavailable):  # the write stands in any case
            for name, model_id in moves:
                self._hold_alias(name, model_id)
            revision = self._store.revision()
            if revision - len(moves) == before == self.revision:
                self.revision = revision
                return
            for name in dict(moves):  # another thread may have moved it later
                self.read_alias(name)

    def recheck(self) -> None:
        """Have the background thread compare all that is held with the store."""
        with self._alias_lock:
            self.revision = None

    def _follow(self) -> None:
        while not self._closed.wait(_SYNC_SECONDS):
            try:
                known = self.revision
                if (revision := self._store.revision()) == known:
                    continue
                if self._closed.wait(_SETTLING_SECONDS) or self.revision not in (known, None):
                    continue
                self.revision = revision
                self.read_aliases()
                with self.lock:
                    held = list(self._models)
                deleted = self._store.missing(held)
                self._store.revision()  # which raises if they only seem so, in a replaced store
                for model_id in deleted:
                    self.forget(model_id)
            except (StoreUnavailable, RegistryFull):
                self.recheck()  # meanwhile, what is in memory still predicts

    def close(self) -> None:
        self._closed.set()
