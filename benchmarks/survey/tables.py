"""The seeded tables on which features are timed. Each has the target `y`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.data import Table

_MONTHS, _HORIZON = 60, 12


@dataclass(frozen=True)
class Frames:
    training: pd.DataFrame
    new: pd.DataFrame  # the rows to predict


def table(kind: str, seed: int, rows: int, width: int) -> Frames:
    rng = np.random.default_rng([seed, rows])
    if kind == "series":
        return _series(rng, rows // _MONTHS)
    line = Table.linear(seed, rows, width)
    frame = pd.DataFrame(line.x).add_prefix("x")
    for name, values in _columns(kind, line, rng).items():
        frame[name] = values
    frame = frame.round(6)
    return Frames(frame, frame.drop(columns="y"))


def _columns(kind: str, line: Table, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The target, and any columns that are added to the features or replace them."""
    x, rows = line.x, len(line.y)
    noise, means = rng.normal(size=rows), np.exp(x @ rng.normal(0, 0.2, x.shape[1]))
    match kind:
        case "counts":
            years = rng.uniform(0.5, 3, rows)
            return {"years": years, "y": rng.poisson(years * means)}
        case "amounts":
            return {"y": rng.gamma(4, means) + 0.01}
        case "amounts with zeros":
            return {"y": rng.gamma(2 * rng.poisson(means))}
        case "outcomes":
            return {"y": rng.binomial(1, means / (1 + means))}
        case "rising":
            return {"y": np.tanh(x).sum(axis=1) + noise / 2}
        case "together":  # after Friedman 1991, "Multivariate adaptive regression splines"
            return {"y": 2 * np.sin(x[:, 0] * x[:, 1] / 2 + x[:, 2]) + x[:, 3] + noise / 5}
        case "levels":
            return {"city": rng.choice(list("abcde"), rows), "y": line.y}
        case "endogenous":  # x0 follows the noise, and x7 is its instrument
            return {"x0": x[:, 0] + x[:, 7] + noise, "y": line.y + noise}
        case "suffixes":
            thousands, minutes = rng.integers(1, 999, (2, rows))
            spans = [f"{count // 60}h {count % 60}m" for count in minutes]
            return {"x0": [f"{count}K" for count in thousands], "x1": spans, "y": line.y}
    return {"y": line.y}


def _series(rng: np.random.Generator, count: int) -> Frames:
    """Monthly series with a wandering level and a season. The next year is to be predicted."""
    months = pd.date_range("2015-01-01", periods=_MONTHS + _HORIZON, freq="MS")
    shape = (count, len(months))
    levels = rng.uniform(50, 150, (count, 1)) + rng.normal(size=shape).cumsum(axis=1)
    y = levels + 10 * np.sin(months.month.to_numpy() * np.pi / 6) + rng.normal(0, 2, shape)
    shops = [f"shop {number:03}" for number in range(count)]
    index = pd.MultiIndex.from_product([shops, months], names=["shop", "month"])
    frame = pd.DataFrame({"y": y.ravel().round(6)}, index).reset_index()
    is_past = frame["month"] < months[_MONTHS]
    return Frames(frame[is_past], frame[~is_past].drop(columns="y"))
