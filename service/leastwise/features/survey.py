"""The one pass over the rows in which every term learns what it needs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from leastwise.core.batches import Batches
from leastwise.features.account import Account
from leastwise.features.terms.base import Term
from leastwise.features.values import Values


def survey(values: Batches[Values], terms: Sequence[Term]) -> tuple[list[Any], Account]:
    """What each term observed in all the batches, and an account of the rows."""
    found = values.map(partial(_survey_batch, terms=terms))
    observed, account = next(found)
    for more, later in found:
        observed = [own.merge(other) for own, other in zip(observed, more, strict=True)]
        account = account.merge(later)
    return observed, account


def _survey_batch(rows: Values, *, terms: Sequence[Term]) -> tuple[list[Any], Account]:
    return [term.observe(rows) for term in terms], Account.of(rows, {})
