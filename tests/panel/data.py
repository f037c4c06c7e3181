"""Seeded panels, and the fits of them that fixest and pyfixest have computed.

Only the uniform stream of numpy's generator is drawn on, as it is stable between versions.
"""

import numpy as np
import pandas as pd
import scipy


def panel(seed=0, firms=40, years=12, *, balanced=False, gaps=False, singletons=False):
    rng = np.random.default_rng(seed)

    def normal(size):
        return scipy.special.ndtri(rng.random(size))

    firm, year = np.divmod(np.arange(firms * years), years)
    if not balanced:
        chosen = np.repeat(np.arange(len(firm)), (rng.random(len(firm)) * 2.7).astype(int))
        firm, year = firm[chosen], year[chosen]
    if singletons:  # removing each leaves the next alone
        firm = np.append(firm, [firms, firms + 1, firms + 1, firms + 2, 0])
        year = np.append(year, [years, years, 3, 5, years + 1])
    rows = len(firm)
    of_firm, of_year = normal((3, firms + 3))[:, firm], normal((3, years + 2))[:, year]
    frame = pd.DataFrame(
        {
            "firm": [f"f{code}" for code in firm],
            "year": 2000 + year,
            "industry": [f"i{code // 4}" for code in firm],
            "state": (rng.random(rows) * 25).astype(int),
            "w": 0.2 + 3 * rng.random(rows),
            "a": normal(rows) + of_firm[0],
            "b": 50 + 10 * (normal(rows) + of_year[0]),
        }
    )
    noise = normal(rows) * (1 + np.abs(frame["a"]) / 2) + of_firm[2] * (frame["b"] - 50) / 20
    frame["y"] = 30 + 1.5 * frame["a"] - 0.1 * frame["b"] + 2 * of_firm[1] + of_year[1] + noise
    for column in ("a", "y", "firm", "state") if gaps else ():
        frame[column] = frame[column].where(rng.random(rows) > 0.04)
    return frame


def csv(frame):
    return frame.to_csv(index=False).encode()


TABLES = {
    "balanced": {"balanced": True},
    "unbalanced": {"seed": 1},
    "gaps": {"seed": 2, "gaps": True, "singletons": True},
}
# Absorbed columns, and cluster columns.
DESIGNS = [
    ("", "firm"),
    ("", "firm year"),
    ("firm", ""),
    ("firm", "firm"),
    ("firm", "state"),
    ("firm year", ""),
    ("firm year", "firm"),
    ("firm year", "industry"),
    ("firm year", "firm year"),
    ("firm year", "state industry"),
    ("year firm state", "firm"),
    ("firm industry year", "state"),
]
CASES = [
    (table, absorb, cluster, weights)
    for table in TABLES
    for absorb, cluster in DESIGNS
    for weights in ("", "w")
]
