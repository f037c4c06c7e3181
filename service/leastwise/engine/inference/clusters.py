"""Cluster-robust covariance (Liang and Zeger 1986; two ways, Cameron, Gelbach and Miller 2011).

The small-sample factors are the defaults of R's fixest: (n − 1)/(n − K) · G/(G − 1), where G is
the least number of clusters, and K leaves out the effects that are nested in a cluster column.
Tests have G − 1 degrees of freedom.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.core.errors import InvalidData, Note, listed, quoted
from leastwise.core.work import parallel, reserve
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices, column_norms, spans
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.grouping import Grouping
from leastwise.engine.data.rows import Rows
from leastwise.engine.inference.covariance import Covariance
from leastwise.engine.inference.regression import Regression

# With fewer clusters than this, tests reject too often (Cameron and Miller 2015, section 6).
_FEW_CLUSTERS = 20
# An eigenvalue this far below zero, as a share of the largest, is more than rounding.
_NEGATIVE = 1e-10


def clustered(regression: Regression, data: Dataset) -> tuple[Covariance, list[Note]]:
    """Compute the covariance that allows for any correlation within the clusters of `data`."""
    clusters, absorbed = data.clusters, regression.absorbed
    classic = regression.classic_covariance()
    fewest = min(clusters, key=lambda cluster: cluster.size)
    if fewest.size < 2:
        raise InvalidData(
            f"In the rows that are used, {quoted(fewest.name)} has only one value, and clustered "
            "errors need several. Name another column as `cluster`.",
            columns=[fewest.name],
        )
    ways = [*clusters, *([clusters[0].crossed(clusters[1])] if len(clusters) > 1 else [])]
    meats = [scores.T @ scores for scores in group_scores(regression, data, ways)]
    meat, notes = meats[0] if len(ways) == 1 else meats[0] + meats[1] - meats[2], []
    if len(ways) > 1 and _is_indefinite(meat):
        meat = _made_definite(meat, classic.directions())
        message = (
            "The two-way covariance had negative eigenvalues, which were set to 0. That happens "
            "with few clusters, and makes the errors rough."
        )
        notes.append(Note(code="covariance_repaired", message=message))
    if fewest.size < _FEW_CLUSTERS:
        message = (
            f"{quoted(fewest.name)} has only {fewest.size} clusters, so the errors may be too "
            "small and tests reject too often."
        )
        notes.append(Note(code="few_clusters", message=message))

    free = [f for f in absorbed if not any(map(f.is_nested_in, clusters))]
    estimated = len(meat) + bool(absorbed) + sum(factor.size - 1 for factor in free)
    spare = data.count - estimated
    factor = (data.count - 1) / (spare if spare > 0 else np.nan) * fewest.size / (fewest.size - 1)
    if spare < 1:
        message = (
            f"No degrees of freedom are left to cluster by {listed([c.name for c in clusters])}."
        )
        notes.append(Note(code="exact_fit", message=message))
    return replace(classic, kind="cluster", meat=factor * meat, df=fewest.size - 1), notes


def group_scores(regression: Regression, data: Dataset, ways: Sequence[Grouping]) -> list[Floats]:
    """Sum the whitened scores of each group, as groups × estimates for each way of grouping."""
    whitening = regression.whitening
    problem, columns = whitening.fit.problem, whitening.fit.columns
    terms, sizes = problem.terms[columns], [way.size for way in ways]
    reserve(32.0 * (1 + len(terms)) * sum(sizes), "Summing by cluster")
    mean = problem.summary.mean[:-1] * problem.intercept
    codes = list(zip(*(np.split(way.codes, data.starts[1:]) for way in ways), strict=True))
    totals = [np.zeros((size, 1 + len(terms))) for size in sizes]
    for batch in data.map(partial(_batch_scores, regression, terms, mean, sizes), codes):
        for total, (present, sums) in zip(totals, batch, strict=True):
            total[present] += sums
    first, root = int(not problem.intercept), np.zeros((1 + len(terms),) * 2)
    root[0, 0], root[1:, 1:] = problem.summary.weight**-0.5, whitening.slopes
    return [total @ root[:, first:] for total in totals]


def _batch_scores(
    regression: Regression,
    terms: Indices,
    mean: Floats,
    sizes: Sequence[int],
    rows: Rows,
    codes: Sequence[Indices],
) -> list[tuple[Indices, Floats]]:
    """List, for each way, the groups of these rows and their Σ w·residual·[1, x − mean]."""
    ways = [Grouping("", own, size) for own, size in zip(codes, sizes, strict=True)]
    weighted = regression.weighted_residuals(rows)
    summing = [way.compacted().summing(weighted) for way in ways]

    def sums(some: slice) -> list[Floats]:
        centred = rows.x[:, terms[some]]
        centred -= mean[terms[some]]
        return [matrix @ centred for matrix in summing]

    constants = [matrix @ np.ones((len(rows), 1)) for matrix in summing]
    blocks = parallel(sums, spans(len(terms), BLOCK_CELLS // len(rows)))
    return [
        (way.counts.nonzero()[0], np.hstack(own))
        for way, *own in zip(ways, constants, *blocks, strict=True)
    ]


def _is_indefinite(matrix: Floats) -> bool:
    values = np.linalg.eigvalsh(matrix)
    return bool(len(values) and values[0] < -_NEGATIVE * np.abs(values).max())


def _made_definite(meat: Floats, root: Floats) -> Floats:
    """Find the meat with which root·meat·rootᵀ has 0 for each of its negative eigenvalues."""
    root = root[root.any(axis=1)]
    values, vectors = np.linalg.eigh(root @ meat @ root.T)
    lengths = column_norms(root.T)[:, None]
    lift = np.linalg.solve(root / lengths, vectors * np.sqrt(np.maximum(-values, 0)) / lengths)
    return meat + lift @ lift.T
