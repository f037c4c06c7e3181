"""The in-memory registry of models, and the stores behind it."""

from leastwise.registry.registry import Registry
from leastwise.registry.store import Store, open_store

__all__ = ["Registry", "Store", "open_store"]
