"""Leastwise: a trustworthy regression model from a table in one call."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leastwise.client import Client, ServiceError
    from leastwise.estimator import Regressor as Regressor

__all__ = ["Client", "ServiceError"]  # `Regressor` needs scikit-learn, so `import *` leaves it out

_HOMES = {"Client": "client", "ServiceError": "client", "Regressor": "estimator"}


def __getattr__(name: str) -> object:
    """Import a public name on first use, so that `import leastwise` need not wait for numpy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'leastwise' has no attribute {name!r}")
    return getattr(import_module(f"leastwise.{_HOMES[name]}"), name)
