"""The name that a request gives its new model."""

from pydantic import Field

from leastwise.api.request.body import Body
from leastwise.engine.options import Options
from leastwise.models.options.sent import SentOptions
from leastwise.registry.registry import require_alias_name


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
