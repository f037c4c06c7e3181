"""Choose a family from the kind of target, and from held-out predictions.

A trial costs more than the whole Gaussian contest, so a family is tried only where the target or
the Gaussian winner's errors ask for it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.core.errors import Note, listed
from leastwise.engine.arrays import Floats
from leastwise.engine.comparison.gross_errors import far_errors, gross_errors, suspects
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.sample import RowSample
from leastwise.engine.response.family import GAUSSIAN, Binomial, Family, Gamma, Poisson, Tweedie
from leastwise.engine.response.limits import Domain

_NEARLY_EXACT = 1e-4  # of the variance: errors whose distribution cannot matter
_LEAST_COUNT = 2  # whole numbers are counts if one above 0 is this small
_PILED = 0.05  # the share of zeros from which amounts call for Tweedie's family
_POISSON_DISPERSIONS = (0.6, 2.0)  # between which larger whole numbers are counts too
# The errors' size follows the mean if their ranks correlate so much, and by so many errors.
_FOLLOWS, _CLEARLY = 0.1, 3.0
# In standard errors: the deviance that a family may lose where the target calls for it, and must
# gain where it does not; and the squared error that it may lose.
_MAY_LOSE, _MUST_GAIN, _MAY_LOSE_IN_SQUARES = 1.0, 1.0, 2.0
_SLIGHT = 0.02  # the share of either that counts as no loss, where the target calls for it
_WIDE = 10.0  # the ratio of high means to low ones, from which the power of a variance matters
_DOUBT = 0.5  # the share of squared error that doubtful gross errors must add
_EXPLAINED = 0.25  # a held-out prediction of this share of a far target shows that it is no error

_REASONS = {
    "poisson": "the target is a count",
    "tweedie": "the target is an amount that is often 0, or a count that varies widely",
    "gamma": "the target is an amount whose errors grow with it",
    "binomial": "the target is a share or an outcome of 0 or 1",
    "huber": "a few targets are gross errors, which would pull any other fit",
}


def family_notes(family: Family) -> list[Note]:
    """Say why `auto` chose a family, unless that is the Gaussian."""
    if family.name not in _REASONS:
        return []
    message = (
        f"auto chose family={family.name}, as {_REASONS[family.name]}. So cv_mse is the mean "
        f"{family.loss_name} of that family. Send `family` to use another."
    )
    return [Note(code="family_chosen", message=message)]


def natural_family(y: Floats, *, has_exposure: bool = False) -> Family | None:
    """Name the family that such targets call for. An exposure needs a log link."""
    if y.min() < 0 or y.min() == y.max():
        return Poisson() if has_exposure else None
    is_whole = not (y % 1).any()
    if y.max() <= 1 and not has_exposure:
        return Binomial() if is_whole else None
    if is_whole and y[y > 0].min() <= _LEAST_COUNT and (has_exposure or y.min() == 0):
        return Poisson()
    if np.mean(y == 0) > _PILED * (not has_exposure):
        return Tweedie()
    return (Poisson() if is_whole else Gamma()) if has_exposure else None


def _z_score(gains: Floats, w: Floats) -> float:
    """Give the weighted mean of the rows' gains, in standard errors."""
    gains = gains * w / (np.abs(gains * w).max() or 1.0)
    return float(gains.mean() / (gains.std() or 1e-150) * np.sqrt(len(gains)))


@dataclass(frozen=True)
class Evidence:
    """The held-out rows on which families are judged, and the table that they are from."""

    rows: Rows
    sample: RowSample
    count: int  # of the table's rows

    def family_to_try(
        self, predictions: Floats, is_hard_to_beat: Callable[[], bool]
    ) -> Family | None:
        """Name a distribution that may beat these Gaussian predictions.

        A transform of the target already allows for errors that grow with the mean.
        """
        y, extremes = self.sample.data.rows.y, self.sample.extremes
        if np.var(self.rows.y - predictions) <= _NEARLY_EXACT * np.var(y):
            return None
        if family := natural_family(np.append(y, extremes)):
            # Errors that shrink as the mean grows are those of a score with a top, not a count's.
            is_score = _follows(np.abs(self.rows.y - predictions), -predictions)
            return None if is_score and family != Binomial() else family
        if extremes[0] < 0 or extremes[0] == extremes[1]:
            return None
        means, errors = predictions.clip(y.mean() / 100), self.rows.y - predictions
        dispersion = np.mean(errors**2 / means)
        is_count = (
            not (y % 1).any() and _POISSON_DISPERSIONS[0] < dispersion < _POISSON_DISPERSIONS[1]
        )
        if extremes[1] <= 1 and _follows(np.abs(errors), means * (1 - means)):
            return Binomial()
        if not _follows(np.abs(errors), means) or (not is_count and is_hard_to_beat()):
            return None
        return Poisson() if is_count else Gamma() if extremes[0] > 0 else Tweedie()

    def prefers(self, family: Family, own: Floats, gaussian: Floats) -> bool:
        """Tell whether a family's predictions are to replace the Gaussian ones."""
        y, w, targets = self.rows.y, self.rows.w, self.sample.data.rows.y
        # One miss where 0 was predicted would make a deviance infinite, and its error too.
        margin, most = targets.mean() / 100, Domain.natural(targets).most
        own, gaussian = (np.clip(means, margin, most - margin) for means in (own, gaussian))
        is_natural = family in (natural_family(targets), Poisson())
        in_deviance, in_squares = (
            _z_score((1 + _SLIGHT * is_natural) * each.loss(y, gaussian) - each.loss(y, own), w)
            for each in (family, GAUSSIAN)
        )
        needed = -_MAY_LOSE if is_natural else _MUST_GAIN
        return in_deviance > needed and in_squares > -_MAY_LOSE_IN_SQUARES

    def is_overdispersed(self, means: Floats) -> bool:
        """Tell whether counts vary so much more than Poisson's that the large ones outweigh all."""
        dispersion = np.average(Poisson().loss(self.rows.y, means), weights=self.rows.w)
        low, high = np.quantile(means, [0.1, 0.9])
        return bool(dispersion > _POISSON_DISPERSIONS[1] and high > _WIDE * low)

    def prefers_for_counts(self, own: Floats, poisson: Floats) -> bool:
        """Tell whether some predictions beat those of Poisson's family, by its own deviance."""
        y, loss = self.rows.y, Poisson().loss
        return bool(self.rows.w @ (loss(y, poisson) - loss(y, own)) > 0)

    @property
    def _gross_targets(self) -> bool:
        """Whether some of all the rows are gross errors, whatever their features say."""
        y = self.sample.data.rows.y
        y = np.append(y, np.setdiff1d(self.sample.extremes, y))
        return len(gross_errors(y, np.full(len(y), np.median(y)), np.ones(len(y)))) > 0

    def gross_error_notes(self, predictions: Floats) -> list[Note]:
        """Name the targets that are gross errors for their exposures, which no family resists."""
        rows = self.sample.data.rows
        y = np.append(rows.y, np.setdiff1d(self.sample.extremes[1], rows.y))
        exposures = np.exp(rows.x[:, self.sample.data.design.offset])
        exposures = np.pad(exposures, (0, len(y) - len(rows)), "maximum")
        # They pull every prediction, so they are found by the usual rate instead.
        usual = np.median((y / exposures)[y > 0]) * exposures
        gross = y[far_errors(y, usual, np.ones(len(y)))]
        # The features may explain them, as held-out predictions would show.
        shares = (predictions / self.rows.y)[np.isin(self.rows.y, gross)]
        if not len(gross) or (len(shares) and np.median(shares) > _EXPLAINED):
            return []
        message = (
            "Some targets are far beyond the others for their exposure: "
            f"{listed(gross.tolist())}. They pull this fit, as no family that "
            "takes an exposure resists them. Check them for slips, and correct or remove them."
        )
        return [Note(code="outliers", message=message)]

    def suspects_errors(self, predictions: Floats) -> bool:
        """Tell whether Huber's family is worth a trial."""
        return len(suspects(self.rows.y, predictions, self.rows.w)) > 0 or self._gross_targets

    def prefers_huber(self, own: Floats, other: Floats) -> bool:
        """Tell whether there are gross errors, and Huber's fit predicts the sound rows better."""
        y, w, seen = self.rows.y, self.rows.w, self.sample.data.rows.y
        gross = gross_errors(y, own, w)
        # An error outside the sample will move the final fit, though it has not moved these.
        other = other + np.sum(self.sample.extremes - [seen.min(), seen.max()]) / self.count
        y, w, other, sound = (np.delete(values, gross) for values in (y, w, other, own))
        # Where the prediction is the wild one, the row may as well have unusual features.
        is_wild = len(gross) and not ((y.min() < own[gross]) & (own[gross] < y.max())).any()
        gain = _z_score((y - other) ** 2 - (1 + _DOUBT * is_wild) * (y - sound) ** 2, w)
        return gain > 0 if len(gross) else gain > _CLEARLY and self._gross_targets


def _follows(sizes: Floats, means: Floats) -> bool:
    """Tell whether the sizes clearly grow with the means, by Spearman's correlation."""
    ranks = [np.sort(own).searchsorted(own) for own in (sizes, means)]
    return bool(np.corrcoef(ranks).flat[1] > max(_FOLLOWS, _CLEARLY / np.sqrt(len(sizes))))
