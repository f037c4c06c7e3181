"""Families, kernels, forecasts, inference, jobs, aliases and ONNX, through each interface.

Each is timed on a small and a large table. On the command line, where starting takes most of the
time, only the large one is used. `peers/recipes.py` has the peer of each feature, under its name.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import onnxruntime

from benchmarks.harness import EXACT, TUNED, Side, TimedElsewhere
from benchmarks.survey import tables
from benchmarks.survey.case import SMALL, Call, Case, fields_of
from benchmarks.survey.interfaces import INTERFACES

LARGE, MIDDLE = (20_000, 8), (2_000, 8)
ITERATED = 1e-3  # the difference allowed where the peer stops iterating at its default tolerance
_ROWS_OF_STEP = {"fit": "training", "job": "training", "predict": "new"}


def _predictions(answer: Any) -> Any:
    found = fields_of(answer)
    return found["predictions" if "predictions" in found else "prediction"]


def _t_values(answer: Any) -> Any:
    return sorted(fields_of(fields_of(answer)["inference"])["t_values"])


def _term_tests(answer: Any) -> Any:
    return sorted(test["f"] for test in fields_of(fields_of(answer)["inference"])["anova"])


def _upper_quantile(answer: Any) -> Any:
    found = fields_of(answer)
    return found["q0.9"] if "q0.9" in found else found["quantiles"]["0.9"]


def _field(name: str, answer: Any) -> Any:
    return fields_of(answer)[name]


def _graph_predictions(graph: bytes) -> Any:
    """What the graph predicts for fixed rows. It takes one matrix, or each column alone."""
    session = onnxruntime.InferenceSession(graph)
    widths = {own.name: own.shape[1] for own in session.get_inputs()}
    rows = np.random.default_rng(0).normal(size=(50, sum(widths.values())))
    inputs = dict(zip(widths, np.hsplit(rows, len(widths)), strict=True))
    return session.run(None, inputs)[0].ravel()


@dataclass(frozen=True)
class Feature:
    name: str
    table: str = "line"  # its kind, in `tables.py`
    fit: dict[str, Any] = field(default_factory=dict)  # the options of the fit
    tolerance: float | None = EXACT
    numbers: Callable[[Any], Any] = _predictions
    shapes: tuple[tuple[int, int], ...] = (SMALL, LARGE)
    steps: tuple[str, ...] = ("fit",)  # those that are timed
    use: dict[str, Any] = field(default_factory=dict)  # the options of a step on the model


_POISSON = {"family": "poisson", "exposure": "years"}
_RISING = {"increasing": "*"}
_SOME_ROWS = {"shapes": (SMALL, MIDDLE)}
FEATURES = [
    Feature("kernel", "together", {"method": "kernel"}, 8 * TUNED, **_SOME_ROWS),
    Feature("blend", "together", {"method": "blend"}, 8 * TUNED, **_SOME_ROWS),
    Feature(
        "blend predictions",
        "together",
        {"method": "blend"},
        8 * TUNED,
        steps=("predict",),
        **_SOME_ROWS,
    ),
    Feature("poisson", "counts", _POISSON, ITERATED),
    Feature("poisson lasso", "counts", _POISSON | {"method": "lasso"}, 4 * TUNED),
    Feature(
        "poisson curves", "counts", _POISSON | {"method": "additive"}, 10 * TUNED, **_SOME_ROWS
    ),
    Feature("gamma", "amounts", {"family": "gamma"}, ITERATED),
    Feature("tweedie", "amounts with zeros", {"family": "tweedie"}, ITERATED),
    Feature("binomial", "outcomes", {"family": "binomial"}, ITERATED),
    Feature("huber", "line", {"family": "huber"}, ITERATED),
    Feature("quantile", "line", {"quantile": 0.9}, 10 * ITERATED),
    Feature("signs", "line", _RISING),
    Feature("monotone curves", "rising", _RISING | {"method": "additive"}, 6 * TUNED),
    Feature(
        "forecast",
        "series",
        {"method": "additive", "time": "month"},
        4 * TUNED,
        shapes=((300, 2), (1_200, 2)),
        steps=("fit", "predict"),
    ),
    Feature("term tests", "levels", {"formula": "y ~ x0 * city + x1 + x2"}, numbers=_term_tests),
    Feature("arithmetic", "line", {"formula": "y ~ I(x0 * x1) + np.exp(x2 / 2) + I(x3 > 0)"}),
    Feature("hc1", "line", {"covariance": "hc1"}, numbers=_t_values),
    Feature("Newey-West", "line", {"covariance": "hac", "lags": 8}, numbers=_t_values),
    Feature(
        "instruments",
        "endogenous",
        {"formula": "y ~ x1 + x2 + x3 + x4 + x5 + x6 + [x0 ~ x7]"},
        numbers=_t_values,
    ),
    Feature(
        "hypotheses",
        numbers=partial(_field, "f"),
        steps=("test",),
        use={"hypotheses": ("x0 = 2 * x1", "x2 = 0")},
    ),
    Feature(
        "mean intervals",
        numbers=partial(_field, "upper"),
        steps=("predict",),
        use={"interval": 0.95, "interval_for": "mean"},
    ),
    Feature(
        "predicted quantiles",
        tolerance=TUNED,
        numbers=_upper_quantile,
        steps=("predict",),
        use={"quantiles": (0.1, 0.9)},
    ),
    Feature("suffixes and durations", "suffixes"),
    Feature("job", steps=("job",)),
    Feature("alias", tolerance=None, shapes=(SMALL,), steps=("alias",)),
    Feature(
        "ONNX",
        numbers=_graph_predictions,
        shapes=(SMALL, (3_000, 200)),
        steps=("export",),
        use={"format": "onnx"},
    ),
]


def _own_call(feature: Feature, interface: Any) -> Call:
    first, last = feature.steps[0], getattr(interface, feature.steps[-1])
    options = {"method": "ols"} | ({} if "formula" in feature.fit else {"target": "y"})
    options |= feature.fit
    if feature.steps in (("fit",), ("job",)):
        return partial(last, **options)
    fit = partial(interface.fit, predictions=False, **options)
    if first == "fit":
        return lambda: last(fit(), **feature.use)
    # An alias that stays where it is would have nothing to write.
    models = cycle([fit(), fit()] if first == "alias" else [fit()])
    return lambda: last(next(models), **feature.use)


def _peer_call(feature: Feature, interface: Any) -> Call:
    def call() -> Any:
        answers = [interface.step(feature.name, s, _ROWS_OF_STEP.get(s)) for s in feature.steps]
        if isinstance(answers[-1], TimedElsewhere):
            return TimedElsewhere(sum(own.seconds for own in answers), answers[-1].answer)
        return answers[-1]

    if feature.steps[0] not in ("fit", "job"):
        interface.step(feature.name, "fit", "training")
    return call


def _prepare(
    feature: Feature, way: str, folder: str, side: Side, frames: tables.Frames, is_peer: bool
) -> Call:
    interface = INTERFACES[way][is_peer](side, frames, folder)
    return (_peer_call if is_peer else _own_call)(feature, interface)


def cases(folder: str) -> Iterator[Case]:
    for feature in FEATURES:
        for way, (interface, _) in INTERFACES.items():
            if not hasattr(interface, feature.steps[-1]):
                continue
            for shape in feature.shapes[-1:] if way == "command line" else feature.shapes:
                yield Case(
                    f"{feature.name}, by {way}",
                    shape,
                    partial(_prepare, feature, way, folder),
                    feature.tolerance,
                    partial(tables.table, feature.table),
                    has_server=way in ("HTTP", "Python client"),
                    numbers=feature.numbers,
                )
