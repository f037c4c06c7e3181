"""When `auto` tries a blend, and when it prefers one to a model that can be drawn whole."""

import numpy as np

from leastwise.engine.additive.method import Additive
from leastwise.engine.comparison.compare import Contest, Skipped, Standing
from leastwise.engine.kernel.method import KernelMethod

# With fewer rows, a held-out gain is too much a matter of chance.
_LEAST_ROWS = 100
# The squared error must fall by this share, and by this many standard errors of the difference.
_CLEAR_GAIN, _MARGIN = 0.03, 0.5


def score_blend(blend: Standing, curves: Standing, contest: Contest) -> None:
    """Score a blend beside the additive candidate, unless a probe shows that it gains nothing."""
    method, data = blend.method, contest.view(curves.method)
    if not isinstance(method, KernelMethod):
        blend.error = Skipped("Skipped: with `by`, every member would need a kernel of its own.")
    elif data.count < _LEAST_ROWS:
        blend.error = Skipped(f"Skipped: {data.count:,} rows are too few to learn a distance.")
    elif data.design.pairs is not None or not _is_free(curves):
        blend.error = Skipped("Skipped: the options say how the features are to act.")
    else:
        contest.admit([blend])
        with blend.failing_alone():
            if not (blend.error or method.is_promising(data, contest.splits, contest.plan)):
                blend.error = Skipped("Skipped: a small kernel gained nothing over additive.")
        contest.score([blend])


def _is_free(curves: Standing) -> bool:
    """Tell whether the user left the additive model's pairs and smoothness to the data."""
    usual = Additive().params
    return all(curves.method.params[name] == usual[name] for name in ("pairs", "smoothing"))


def is_clear_gain(blend: Standing, rival: Standing, contest: Contest) -> bool:
    assert blend.held_out is not None
    assert rival.held_out is not None
    rows, unit = contest.tested, rival.cv_mse or 1.0
    gains = ((rows.y - rival.held_out) ** 2 - (rows.y - blend.held_out) ** 2) / unit
    gains *= rows.w / rows.w.mean()
    return bool(gains.mean() > max(_CLEAR_GAIN, _MARGIN * gains.std() / np.sqrt(len(gains))))
