"""Clustered errors for a finished least-squares fit."""

from collections.abc import Sequence

from leastwise.core.errors import Note
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.grouped.absorbed.clusters import clustered_inference
from leastwise.engine.inference import Inference
from leastwise.engine.linear.least_squares import LeastSquaresFit
from leastwise.engine.method import Fit
from leastwise.engine.tuning.transformed import TransformedFit, transformed


def clustered_errors(
    fit: Fit, data: Dataset, clusters: Sequence[Grouping]
) -> tuple[Inference, list[Note]]:
    """On the scale that the target was fitted on."""
    if isinstance(fit, TransformedFit):
        fit, data = fit.inner, transformed(data, fit.link)
    assert isinstance(fit, LeastSquaresFit)
    return clustered_inference(fit.whitening, fit.line, data, fit.rss, clusters)
