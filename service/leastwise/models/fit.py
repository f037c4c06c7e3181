"""From a table to a model."""

from typing import Any

import numpy as np

from leastwise.core.errors import Note
from leastwise.engine.comparison.choice import Choice, choose_method
from leastwise.engine.local.lwlr import Lwlr
from leastwise.engine.method import Tuned
from leastwise.engine.methods import Method
from leastwise.engine.resampling.plan import FoldPlan
from leastwise.models.assemble import FitOutput, assemble
from leastwise.models.model import Model
from leastwise.models.study import result
from leastwise.models.training import Training, Views


@np.errstate(all="ignore")
def fit(
    training: Training, method: Method, plan: FoldPlan | None, output: FitOutput
) -> tuple[Model, dict[str, Any]]:
    """The model, and the output for each row sent."""
    output.require_method(method)
    tuned = method.fit(training.data, plan)
    params = params_of(training, tuned)
    return assemble(training, tuned, output, params=params)


@np.errstate(all="ignore")
def fit_best(
    views: Views, candidates: list[Method], plan: FoldPlan, output: FitOutput
) -> tuple[Model, dict[str, Any]]:
    output.require_method(None)
    choice = choose_method(candidates, views.data, plan)
    winner, training = choice.standings[0], views.of(choice.standings[0].method)
    assert winner.tuned is not None
    return assemble(
        training,
        winner.tuned,
        output,
        params=params_of(training, winner.tuned),
        notes=[
            *choice_notes(choice, views),
            *(n for n in choice.notes if n not in winner.tuned.notes),
        ],
        comparison=[result(standing, views, plan) for standing in choice.standings],
    )


def choice_notes(choice: Choice, views: Views) -> list[Note]:
    """What was chosen, and which options therefore had no effect."""
    winner, notes = choice.standings[0].method, [_choice_note(choice)]
    unused, remedy = views.unused_options(winner), "ridge"
    methods = [standing.method for standing in choice.standings]
    if winner.expands_terms and any(m.params.get("pairs", "auto") != "auto" for m in methods):
        unused, remedy = ["pairs"], "additive"
    if unused:
        names = ", ".join(f"`{name}`" for name in unused)
        message = f"{winner.method} has no use for {names}. To insist, send method={remedy}."
        notes.append(Note(code="option_unused", message=message))
    return notes


def _choice_note(choice: Choice) -> Note:
    winner, error, guess = choice.standings[0], choice.standings[0].cv_mse, choice.mse_of_mean
    scored = [standing for standing in choice.standings if not standing.error]
    message = f"auto chose {winner.method.method}"
    if (best := min(scored, key=lambda standing: standing.cv_mse)).cv_mse < error * (1 - 1e-6):
        message += f", which is simpler than {best.method.method} and about as good"
    message += (
        f": on held-out rows its RMSE is {_rounded(np.sqrt(error))}, against "
        f"{_rounded(np.sqrt(guess))} for predicting the mean"
    )
    gain = 1 - np.sqrt(error / guess) if guess else 0.0
    message += (
        f" ({min(gain, 0.99):.0%} less)." if gain >= 0.01 else ", so it has learned nothing of use."
    )
    return Note(code="method_chosen", message=message)


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= value < 1e15 else f"{value:.3g}"


def local_fits(training: Training, method: Lwlr) -> list[Model]:
    """At three values of k: the first three listed, or the tuned one between two others."""

    def at(local: Method) -> Model:
        return fit(training, local, FoldPlan(), FitOutput(predictions=False))[0]

    if isinstance(method.k, list) and len(method.k) > 2:
        return [at(method.with_value(k)) for k in sorted(method.k[:3])]
    middle = at(method)
    narrow, wide = (middle.method.with_value(middle.method.asked * f) for f in (1 / 6, 6))
    return [at(narrow), middle, at(wide)]


def params_of(training: Training, tuned: Tuned) -> dict[str, Any]:
    return tuned.method.params | training.params | (tuned.plan.model_dump() if tuned.plan else {})
