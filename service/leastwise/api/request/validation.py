"""How a request wants rows held out."""

from pydantic import Field

from leastwise.api.request.options import SentOptions
from leastwise.core.errors import InvalidRequest
from leastwise.engine.options import CrossValidation, Options


class Time(Options):
    time: str | None = Field(
        None,
        description="The column of dates or numbers that orders the rows, for a model that will "
        "predict later ones. It implies `split=time`, and stays a feature.",
    )


def take_validation(sent: SentOptions) -> CrossValidation:
    """`time` is left in `sent`, to be taken with the other roles of columns."""
    validation = sent.take(CrossValidation)
    if not sent.gives("time"):
        return validation
    if validation.split == "random" and "split" in validation.model_fields_set:
        raise InvalidRequest("`time` implies split=time. Leave out `split`, or leave out `time`.")
    return validation.model_copy(update={"split": "time"})
