"""What a report leads with: how good the model is, what matters in it, and how it was chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import urlencode

import numpy as np

from leastwise.answers import display, reports
from leastwise.api.page import fields
from leastwise.core.errors import Note, quoted
from leastwise.engine.response.links import IDENTITY
from leastwise.models.effects import has_effects, ranked, shown_of
from leastwise.models.members import Paging, members_page
from leastwise.models.model import Model
from leastwise.models.report import Report, Result

# A model whose error is not this share below the average's has learned nothing of use.
_LEAST_GAIN = 0.02
_ABSURD_SPREADS = 1_000
_NEGLIGIBLE, _WORTH_DRAWING = 0.005, 0.05  # of the largest importance
_MOST_PLOTS, _MEMBERS_SHOWN, _TERMS_SHOWN = 9, 20, 12
_RETOLD = ("method_chosen", "default_target", "target_transformed", "forecast")


@dataclass(frozen=True)
class Accuracy:
    """A model's root mean squared errors, which also decide how its figures are written."""

    held_out: float | None
    of_average: float
    training: float | None
    average: float
    is_percent: bool
    # Of the rows, for a quantile. It is off-centre on purpose, so the average is no yardstick.
    share_below: float | None

    @classmethod
    def of(cls, model: Model) -> Self:
        rmse, r2, sample = model.report.metrics.rmse, model.report.metrics.r2, model.sample
        if model.fit.form.has_constant and rmse and r2 is not None and 1 - r2 > 1e-9:
            spread = rmse / (1 - r2) ** 0.5
        else:
            spread = float(np.cov(sample.actual, aweights=sample.weights, ddof=0)) ** 0.5
        is_percent = model.report.target in model.blueprint.percents
        below = None
        if model.report.params.get("quantile", 0.5) != 0.5:
            below = float(np.average(sample.actual <= sample.fitted, weights=sample.weights))
        average = float(sample.actual.mean())
        return cls(model.held_out_rmse, spread, rmse, average, is_percent, below)

    @property
    def gain(self) -> float:
        """The share by which the error is below the average's; 0 if that is hardly any."""
        if self.held_out is None or not self.of_average:
            return 0.0
        gain = 1 - self.held_out / self.of_average
        return gain if gain >= _LEAST_GAIN else 0.0

    def is_absurd(self, prediction: float | None) -> bool:
        """Tell whether a prediction is so far beyond every target that its digits would mislead."""
        reach = _ABSURD_SPREADS * (self.of_average or abs(self.average) or 1)
        return prediction is not None and abs(prediction - self.average) > reach

    def error(self, value: float | None, scale: float | None = None) -> str:
        """Write a size in the target's units, to its own third digit or that of `scale`."""
        return display.rounded(value, scale, percent=self.is_percent)

    def prediction(self, value: float | None, *, signed: bool = False) -> str:
        """Write a prediction without the digits that lie far below the model's error."""
        scale = max(self.held_out or self.training or 0.0, 1e-6 * self.of_average)
        return display.rounded(value, scale, signed=signed, percent=self.is_percent)

    def bounds(self, lower: float, upper: float) -> list[str]:
        """Write an interval's ends, which for counts are whole numbers."""
        is_whole = lower % 1 == upper % 1 == 0 and upper < 1e6 and not self.is_percent
        return [f"{end:,.0f}" if is_whole else self.prediction(end) for end in (lower, upper)]


def effects(model: Model, member: str | None) -> dict[str, Any]:
    """Gather what `effects.html` shows, for the model or for one of its members."""
    about = {"report": model.report, "accuracy": Accuracy.of(model), "member": member}
    if not has_effects(model):
        sizes = sorted(reports.importances(model).items(), key=lambda item: -item[1])
        return about | {"effects": None, "importances": dict(sizes)}
    shown = shown_of(model, member)
    parts = [(part_name(part.summary.name, model), part) for part in ranked(shown)]
    largest = max((part.summary.importance for _, part in parts), default=0.0)
    parts = [
        (name, part) for name, part in parts if part.summary.importance > _NEGLIGIBLE * largest
    ]
    return about | {
        "baseline": shown.baseline,
        "unit_exposure": unit_exposure(model),
        "effects": [
            (name, part)
            for name, part in parts[:_MOST_PLOTS]
            if part.summary.importance > _WORTH_DRAWING * largest
        ],
        "importances": {name: part.summary.importance for name, part in parts},
    }


def unit_exposure(model: Model) -> str | None:
    """Name the column of exposure if the baseline has it at 1. A line has it at its average."""
    return model.blueprint.exposure if model.report.effects is not None else None


def promises(report: Report) -> list[str]:
    """Say what kind of number is predicted, and which ways it may go."""
    params, found = report.params, []
    if "quantile" in params:
        share = 100 * float(str(params["quantile"]))
        found.append(f"It predicts the value that {share:g}% of such rows stay below.")
    elif (family := str(params.get("family", "gaussian"))) not in ("gaussian", "auto"):
        found.append(f"Kind of target: {fields.choice_label('family', family)}.")
    if "exposure" in params:
        found.append(f"The prediction is in proportion to {params['exposure']}.")
    for option, verb in (("increasing", "rises"), ("decreasing", "falls")):
        if columns := params.get(option):
            names = "every column" if columns in ("*", ["*"]) else _words(option, columns)
            found.append(f"The prediction only {verb} with {names}.")
    return found


def left_out(model: Model) -> list[str]:
    """List the file's columns that had no part in the fit, for whatever reason."""
    params = model.report.params
    used = {model.report.target, *model.blueprint.features}
    for role in ("weights", "groups", "time", "cluster"):
        used.update(map(str, np.atleast_1d(np.array(params.get(role, [])))))
    return [name for name in model.blueprint.layout or () if name not in used]


def part_name(name: str, model: Model) -> str:
    """Put a name such as `season(sold):city` in words. A column's own name stays as it is."""
    blueprint = model.blueprint

    def column(own: str) -> str | None:
        if own in blueprint.features:
            return own
        part, _, date = own.removesuffix(")").partition("(")
        is_part = part.isidentifier() and date in blueprint.dates
        return f"{date} ({part.replace('_', ' ')})" if is_part else None

    pairs = ((column(name[:at]), column(name[at + 1 :])) for at, c in enumerate(name) if c == ":")
    pair = next((f"{first} with {second}" for first, second in pairs if first and second), None)
    return column(name) or pair or name.replace("(together)", "all columns together")


def decisions(model: Model) -> list[Note]:
    """List the notes, but for those that the report says in its own way."""
    target, link = model.report.target, model.fit.form.link
    notes = [note for note in model.report.notes if note.code not in _RETOLD]
    if link is not IDENTITY:
        message = (
            f"The model works on the {link.title} of "
            f"{quoted(target)}, so effects are larger where that is large. Predictions and errors "
            "are in the column's own units."
        )
        message += "" if model.report.effects else " Coefficients are not."
        notes.append(Note(code="transformed", message=message))
    return notes


def members(model: Model) -> display.TextTable | None:
    """Tabulate the first members of a model that was fitted with `by`."""
    report = model.report
    if report.members is None:
        return None
    found = members_page(model, Paging(limit=_MEMBERS_SHOWN))["members"]
    table = reports.members(found, report.terms[:_TERMS_SHOWN])
    headings = {"Key": str(report.params["by"]), "RMSE": "Training error", "Pooled": "Shared"}
    headings["(intercept)"] = "Constant"
    return replace(table, styles={**table.styles, **{k: (v, 5) for k, v in headings.items()}})


def query(options: Mapping[str, Any]) -> str:
    pairs = [
        (name, fields.as_text(value))
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
    ]
    return urlencode(pairs)


@dataclass(frozen=True)
class Ranked:
    """A method's place in a comparison."""

    method: str
    error: float | None
    margin: float | None  # a standard error of `error`
    remark: str
    query: str | None  # of the fit that keeps it
    loss: str | None = None  # what `error` is the mean of, unless it is in the target's units


def ranking(results: Sequence[Result]) -> list[Ranked]:
    loss = reports.loss_name(results)
    return [_ranked(result, loss) for result in results]


def _ranked(result: Result, loss: str | None) -> Ranked:
    if result.error or result.cv_mse is None:
        return Ranked(result.method, None, None, result.error.detail if result.error else "", None)
    error, margin = result.cv_mse, result.cv_se
    if not loss:
        error **= 0.5
        margin = None if margin is None or not error else margin / (2 * error)
    keep = query({"method": result.method, **result.params})
    return Ranked(result.method, error, margin, settings(result.method, result.params), keep, loss)


def settings(method: str, params: Mapping[str, Any]) -> str:
    """List the method's options that are not at their defaults, by their labels."""
    return "; ".join(
        f"{fields.label_of(name)}: "
        + (display.number(value, 4) if isinstance(value, float) else _words(name, value))
        for name, value in reports.changed(method, params).items()
    )


def _words(name: str, value: Any) -> str:
    values = value if isinstance(value, list) else [value]
    return ", ".join(fields.choice_label(name, fields.as_text(one)) for one in values)
