"""The held-out errors of a stack's lines, which give their smearing estimates and intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.grouped.members.batch.folds import Validation
from leastwise.engine.grouped.members.batch.problems import Stack
from leastwise.engine.grouped.members.lines import Lines
from leastwise.engine.grouped.members.task import MemberErrors, MemberTask
from leastwise.engine.method import MOST_LEVERAGE
from leastwise.engine.results import HeldOut


@dataclass(frozen=True)
class StackErrors:
    """The errors of each group's line on held-out rows: from its folds, or else by leverage."""

    task: MemberTask
    stack: Stack
    lines: Lines
    has_leverages: Mask  # the groups whose variance at a training row, times its weight, is one
    folds: Validation | None

    def _left_out(self, errors: Floats | None, groups: Any, rows: Any) -> tuple[Floats, Floats]:
        """Give these cells' held-out errors, and the variance of the fits that made them."""
        lines, cells = self.lines, self.stack.values[groups, :, rows]
        white = np.vecmat(cells[..., :-1], lines.roots[groups])
        variance = np.vecdot(white, white) + lines.base[groups]
        spare = 1 - self.stack.weights[groups, rows] * variance * self.has_leverages[groups]
        spare[spare < 1 - MOST_LEVERAGE] = np.nan
        if errors is not None:
            return errors[groups, rows], variance / spare
        residuals = cells[..., -1] - np.vecdot(cells[..., :-1], lines.coefficients[groups])
        return residuals / spare, variance / spare

    def _standardised(self, errors: Floats | None) -> tuple[Floats, Floats, Floats]:
        """Give groups × rows of errors, the same as an exact fit would make them, and weights.

        All are 0 for a row that has no error.
        """
        groups, rows = map(np.arange, self.stack.positions.shape)
        errors, variance = self._left_out(errors, groups[:, None], rows)
        known = self.stack.is_real & np.isfinite(errors + variance)
        noise = errors / np.sqrt(1 + self.stack.weights * variance)
        return np.where(known, errors, 0), np.where(known, noise, 0), self.stack.weights * known

    def corrections(self) -> Floats:
        """Compute each group's smearing estimate (Duan 1983), which turns its line into a mean."""
        stack, folds = self.stack, self.folds
        if folds and folds.ahead is not None:
            noise, weights = stack.residuals(self.lines.coefficients), stack.weights
        else:
            errors = folds.errors if folds and not self.task.method.has_exact_intervals else None
            _, noise, weights = self._standardised(errors)
        excess = self.task.link.excess(stack.targets - noise, noise)
        return np.vecdot(weights, excess) / weights.sum(axis=1)

    def of_members(self, fitted: Mask, corrections: Floats) -> MemberErrors:
        """Sum up the errors of the `fitted` groups, and give those of the sampled rows."""
        stack, folds, link = self.stack, self.folds, self.task.link
        squares, df, mse = self.lines.rss, self.lines.df, np.full(len(fitted), np.nan)
        if folds:
            errors, noise, weights = self._standardised(folds.nested_errors)
            squares, df = np.vecdot(weights, noise**2), (weights > 0).sum(axis=1, dtype=float)
            predictions = link.mean(stack.targets - errors, corrections[:, None])
            misses = link.inverse(stack.targets) - predictions
            mse = np.vecdot(weights, misses**2) / weights.sum(axis=1)
        is_sampled = self.task.rows.is_sampled[stack.positions] & stack.is_real & fitted[:, None]
        groups, rows = np.nonzero(is_sampled)
        errors, variance = self._left_out(folds.nested_errors if folds else None, groups, rows)
        sample = HeldOut(
            self.task.rows.keyed.take(stack.positions[groups, rows]),
            link.mean(stack.targets[groups, rows] - errors, corrections[groups]),
            variance,
            folds.ahead[groups, rows] if folds and folds.ahead is not None else None,
        )
        return MemberErrors(stack.levels[fitted], squares[fitted], df[fitted], mse[fitted], sample)
