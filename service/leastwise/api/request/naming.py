"""The name and the description that a request gives its new model."""

from dataclasses import replace

from pydantic import Field

from leastwise.api.request.body import Body
from leastwise.engine.options import Options
from leastwise.models.model import Model
from leastwise.models.options.sent import SentOptions
from leastwise.models.report import LONGEST_DESCRIPTION
from leastwise.registry.registry import require_alias_name


class Naming(Options):
    """The options that label a new model."""

    alias: str | None = Field(None, description="Point this name at the new model.")
    description: str | None = Field(
        None, max_length=LONGEST_DESCRIPTION, description="Your own words, kept with the model."
    )

    def labelled(self, model: Model, file_name: str | None) -> Model:
        """Give the model this description and the name of its file, where there are any."""
        if self.description is None and file_name is None:
            return model
        report = model.report
        description = report.description if self.description is None else self.description
        labels = {"description": description or None, "file_name": file_name or report.file_name}
        return replace(model, report=report.model_copy(update=labels))


_NAMES = Naming.model_fields.keys()


def claim_naming(body: Body) -> Naming:
    """Take these options out of the request, since they say nothing of how the model is made."""
    texts = [field for field in body.fields if field[0] in _NAMES]
    values = {name: body.values().pop(name) for name in _NAMES if name in body.values()}
    body.fields = [field for field in body.fields if field[0] not in _NAMES]
    naming = SentOptions(values, texts).take(Naming)
    if naming.alias is not None:
        require_alias_name(naming.alias)
    return naming
