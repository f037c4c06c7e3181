"""The blocks that a search has admitted, and the choice of their columns that are worth forming.

A column's information is its prior variance over the variance that the data alone would leave. It
is worth forming if enough of that is its own, rather than held by the other columns already.
"""

import numpy as np

from leastwise.core.work import limits
from leastwise.engine.additive import constants
from leastwise.engine.additive.blocks import TensorBlock, VarianceComponents
from leastwise.engine.additive.matrix import BYTES_A_PRODUCT, ModelMatrix, Precision
from leastwise.engine.additive.mixed import MixedModel
from leastwise.engine.additive.products import MOST_INFORMATION
from leastwise.engine.arrays import Floats, Mask

_BUDGET_SHARE = 0.4  # of the memory, past which the model is made smaller
_SINGLE_PRECISION_FROM = 1e9  # operations in a pass


class ColumnPool:
    """Whole blocks with their variance components, from which each model matrix is cut."""

    def __init__(self) -> None:
        self.components: VarianceComponents = {}
        # For each whole block: the share of each column that the others do not already hold.
        self.unique_shares: dict[TensorBlock, Floats] = {}
        # For each block of the latest matrix: the whole one, and the columns that it kept.
        self._origins: dict[TensorBlock, tuple[TensorBlock, Mask]] = {}

    def add(self, block: TensorBlock, variance: float) -> None:
        """Admit a whole block. Its components start at this variance, unless they have one."""
        self.unique_shares[block] = np.ones(block.width)
        for component in block.components:
            self.components.setdefault(component, variance)

    def remove(self, block: TensorBlock) -> None:
        """Drop the whole of a block of the latest matrix."""
        del self.unique_shares[self._origins[block][0]]

    def matrix(self, w: Floats, bases: int, share: float = 1.0) -> tuple[ModelMatrix, Precision]:
        """Choose the columns and precision for a table, of which rows of weights w are a share."""
        # Detail too fine for the search's rows to show is worth little, however many there are.
        weight, rows = w.sum() / share**constants.DETAIL_POWER, len(w) / share
        information = {
            block: block.prior_variances(self.components) * block.mean_squares * weight
            for block in self.unique_shares
        }
        worth = {block: own * self.unique_shares[block] for block, own in information.items()}
        least = _least_worth(np.concatenate([[0], *worth.values()]), weight, bases)
        kept = {block: own > (-1 if block.by_level else least) for block, own in worth.items()}
        self._origins = {b.only(mask): (b, mask) for b, mask in kept.items() if mask.any()}
        matrix = ModelMatrix(list(self._origins), rows)
        if rows * matrix.formed_width**2 <= _SINGLE_PRECISION_FROM:
            return matrix, np.float64
        most = max(own.max() for own in information.values()) * w.sum() / share / weight
        return matrix, np.float32 if most < 3 * MOST_INFORMATION[np.float32] else np.float64

    def measure(self, mixed: MixedModel) -> None:
        """Learn the unique shares of the latest matrix's columns from its solved model."""
        posterior, shares = mixed.posterior, np.ones(mixed.matrix.width)
        edf = np.clip(posterior.edf, 0, 1 - 1e-9)
        size = posterior.active_coefficients[:, mixed.target] ** 2 / posterior.variances
        shown = np.maximum(edf / (1 - edf), size / mixed.noise)
        alone = posterior.variances * mixed.products.shared.diagonal()[posterior.active]
        shares[posterior.active] = np.minimum(shown / alone, 1)
        for block in mixed.matrix.shared:
            origin, mask = self._origins[block]
            self.unique_shares[origin][mask] = shares[mixed.matrix.spans[block]]


def _least_worth(worth: Floats, weight: float, bases: int) -> float:
    """Return the worth that a column must pass, so that no more do than memory and rows allow."""
    affordable = int((_BUDGET_SHARE * limits().work_memory_bytes / BYTES_A_PRODUCT) ** 0.5)
    plausible = max(4 * round(weight), bases + 400)
    most = min(constants.MOST_COLUMNS, affordable, plausible)
    cutoff = np.sort(worth)[-1 - most] if most < len(worth) else 0.0
    return max(constants.INFORMATION_TO_FORM, float(cutoff))
