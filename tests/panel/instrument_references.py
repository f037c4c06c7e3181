"""Writes instruments.json: `python -m tests.panel.instrument_references`, with pyfixest."""

import json
from itertools import product
from pathlib import Path

import numpy as np

from tests.panel.data import panel

REFERENCES = Path(__file__).with_name("instruments.json")
# Absorbed columns, the covariance or a cluster column, and weights.
CASES = list(product(["", "firm year"], ["classic", "hc1", "firm"], ["", "w"]))


def instrumented(**shape):
    """Make a panel in which `d` follows two instruments and the target's own noise."""
    frame = panel(1, **shape)
    z, other, noise = np.random.default_rng(5).random((3, len(frame)))
    d = 3 * z - 2 * other + frame["a"] / 2 + 4 * noise
    return frame.assign(z=z, other=other, d=d, y=frame["y"] + 2 * d + 9 * noise)


if __name__ == "__main__":
    import pyfixest

    entries = []
    for absorb, kind, weights in CASES:
        fit = pyfixest.feols(
            f"y ~ a + b {'| ' * bool(absorb)}{absorb.replace(' ', ' + ')} | d ~ z + other",
            instrumented(singletons=True),
            vcov={"classic": "iid", "hc1": "HC1"}.get(kind, {"CRV1": kind}),
            weights=weights or None,
            demeaner=pyfixest.MapDemeaner(fixef_tol=1e-12),
        )
        own = [*fit.tidy().loc[["a", "b", "d"]].to_numpy()[:, :4].T.ravel(), fit._f_stat_1st_stage]
        entries.append(f'"{absorb}/{kind}/{weights}": {json.dumps(own)}')
    REFERENCES.write_text("{\n" + ",\n".join(entries) + "\n}\n")
