"""The fit that a request asks for. The route, the estimator and `leastwise fit` all call it."""

from typing import Any

from pydantic import Field

from leastwise.api.request.body import Body
from leastwise.api.request.keyed import fit_keyed
from leastwise.api.request.methods import Candidates, NamedOrAuto
from leastwise.api.request.options import SentOptions
from leastwise.api.request.rows import Groups, Submission
from leastwise.api.request.validation import Time, take_validation
from leastwise.engine.methods import METHODS
from leastwise.engine.options import CrossValidation, Options
from leastwise.features.options import Keys
from leastwise.models import fit
from leastwise.models.assemble import FitOutput
from leastwise.models.model import Model
from leastwise.registry.registry import require_alias_name

# A new model, and the output for each row sent.
Made = tuple[Model, dict[str, Any]]


class Naming(Options):
    alias: str | None = Field(None, description="Point this name at the new model.")


def claim_alias(body: Body) -> str | None:
    """Take `alias` out of the request, since it says nothing of how the model is made."""
    texts = [field for field in body.fields if field[0] == "alias"]
    body.fields = [field for field in body.fields if field[0] != "alias"]
    values = {"alias": body.values().pop("alias")} if "alias" in body.values() else {}
    alias = SentOptions(values, texts).take(Naming).alias
    if alias is not None:
        require_alias_name(alias)
    return alias


def fit_submitted(submission: Submission) -> Made:
    sent = submission.sent
    name = sent.take(NamedOrAuto).method
    method = None if name == "auto" else sent.take(METHODS[name])
    candidates = [] if method else sent.take(Candidates).for_auto()
    validated = sent.mentions(CrossValidation) or sent.mentions(Groups) or sent.gives("time")
    validation, output = take_validation(sent), submission.output(FitOutput)
    if (keys := sent.take(Keys)).key_names:
        asked = validation if validated else None
        return fit_keyed(submission, keys, method, candidates, asked, output)
    in_time = validation.split == "time"
    if method:
        training = submission.training(method, Groups, Time, in_time=in_time)
        return fit.fit(training, method, validation if validated else None, output)
    views = submission.views(candidates, Groups, Time, in_time=in_time)
    return fit.fit_best(views, candidates, validation, output)
