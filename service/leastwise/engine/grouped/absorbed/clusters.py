"""Cluster-robust covariance (Liang and Zeger 1986; two ways, Cameron, Gelbach and Miller 2011).

The small-sample factors are the defaults of R's fixest: (n − 1)/(n − K) · G/(G − 1), where G is
the least number of clusters, and K leaves out the effects that are nested in a cluster column.
Tests have G − 1 degrees of freedom.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from leastwise.core.errors import InvalidData, Note, listed, quoted
from leastwise.core.work import parallel, reserve
from leastwise.engine.arrays import BLOCK_CELLS, Floats, Indices, column_norms, spans
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.data.grouping import Grouping, level_sums
from leastwise.engine.data.rows import Rows
from leastwise.engine.inference import Inference, RobustCovariance, Whitening, infer
from leastwise.engine.linalg.lines import LinearFits

# With fewer clusters than this, tests reject too often (Cameron and Miller 2015, section 6).
_FEW_CLUSTERS = 20
# An eigenvalue this far below zero, as a share of the largest, is more than rounding.
_NEGATIVE = 1e-10
_LEAST_SPAN_CELLS = 4 * BLOCK_CELLS

# The clusters that some rows are in, and each one's sum of w·residual·[1, x − mean].
_Scores = tuple[Indices | slice, Floats]


def clustered_inference(
    whitening: Whitening,
    line: LinearFits,
    data: Dataset,
    rss: float,
    clusters: Sequence[Grouping],
    absorbed: Sequence[Grouping] = (),
) -> tuple[Inference, list[Note]]:
    """With `absorbed` factors, `data` holds what they leave of the rows."""
    fewest = min(clusters, key=lambda cluster: cluster.size)
    if fewest.size < 2:
        raise InvalidData(
            f"In the rows that are used, {quoted(fewest.name)} has only one value, and clustered "
            "errors need several. Name another column as `cluster`.",
            columns=[fewest.name],
        )
    ways = [*clusters, *([clusters[0].crossed(clusters[1])] if len(clusters) > 1 else [])]
    meats = [scores.T @ scores for scores in _whitened_scores(whitening, line, data, ways)]
    meat, notes = meats[0] if len(ways) == 1 else meats[0] + meats[1] - meats[2], []
    if len(ways) > 1 and _is_indefinite(meat):
        meat = _made_definite(meat, whitening.to_estimates)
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
    factor = (data.count - 1) / max(spare, 1) * fewest.size / (fewest.size - 1)
    robust = RobustCovariance(factor * meat, np.full(len(meat), spare < 1), fewest.size - 1)
    inference = infer(whitening, line, list(data.names), rss, robust)
    counts = {cluster.name: cluster.size for cluster in clusters}
    if spare < 1:
        message = f"No degrees of freedom are left to cluster by {listed(list(counts))}."
        notes.append(Note(code="exact_fit", message=message))
    return inference.model_copy(update={"clusters": counts, "df_tests": robust.df}), notes


def _whitened_scores(
    whitening: Whitening, line: LinearFits, data: Dataset, ways: Sequence[Grouping]
) -> list[Floats]:
    """For each way of clustering, clusters × estimates."""
    problem, columns = whitening.fit.problem, whitening.fit.columns
    width, sizes = len(data.names) + 1, [way.size for way in ways]
    reserve(32.0 * width * sum(sizes), "Summing by cluster")
    mean = problem.summary.mean[:-1] * problem.intercept
    cuts = [np.split(way.codes, data.starts[1:]) for way in ways]
    totals = [np.zeros((size, width)) for size in sizes]
    for pieces in data.map(
        partial(_batch_scores, line, mean, sizes), list(zip(*cuts, strict=True))
    ):
        for piece in pieces:
            for total, (present, sums) in zip(totals, piece, strict=True):
                total[present] += sums
    root = whitening.fit.inverse / problem.scales[columns, None]
    ones = int(problem.intercept)
    return [
        np.hstack(
            [t[:, :ones] / problem.summary.weight**0.5, t[:, 1 + problem.terms[columns]] @ root]
        )
        for t in totals
    ]


def _batch_scores(
    line: LinearFits, mean: Floats, sizes: Sequence[int], rows: Rows, ways: Sequence[Indices]
) -> list[list[_Scores]]:
    def scores(span: slice) -> list[_Scores]:
        block = rows.take(span)
        pulls = block.w * (block.y - line.predict(block.x)[:, 0])
        values = np.empty((len(block), len(mean) + 1))
        values[:, 0] = 1
        np.subtract(block.x, mean, out=values[:, 1:])
        found: list[_Scores] = []
        for codes, size in zip(ways, sizes, strict=True):
            if size <= len(block):
                found.append((slice(None), level_sums(codes[span], size, pulls, values)))
            else:
                present, own = np.unique(codes[span], return_inverse=True)
                found.append((present, level_sums(own, len(present), pulls, values)))
        return found

    return parallel(scores, spans(len(rows), max(_LEAST_SPAN_CELLS // len(mean), 6 * min(sizes))))


def _is_indefinite(matrix: Floats) -> bool:
    values = np.linalg.eigvalsh(matrix)
    return bool(len(values) and values[0] < -_NEGATIVE * np.abs(values).max())


def _made_definite(meat: Floats, root: Floats) -> Floats:
    """Negative eigenvalues of the estimates' covariance, root·meat·rootᵀ, become 0."""
    values, vectors = np.linalg.eigh(root @ meat @ root.T)
    lengths = column_norms(root.T)[:, None]
    lift = np.linalg.solve(root / lengths, vectors * np.sqrt(np.maximum(-values, 0)) / lengths)
    return meat + lift @ lift.T
