"""The rows of a training table, in the view that each method takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from leastwise.core.errors import Fix, InvalidRequest
from leastwise.engine.data.dataset import Dataset
from leastwise.engine.method import Method
from leastwise.engine.response.family import GAUSSIAN, Poisson
from leastwise.engine.response.links import LOG
from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Encoded
from leastwise.features.learning import learn
from leastwise.features.options import Purpose, Roles, TableOptions
from leastwise.tables.table import Table


@dataclass(frozen=True)
class Training:
    """One view of a training table: every row sent, `encoded`, and the usable ones as `data`."""

    blueprint: Blueprint
    encoded: Encoded
    data: Dataset
    weighted: bool
    params: dict[str, Any]  # the options that shaped the terms


class Views:
    """One reading of a table. A view is made when a method first asks, and has the same rows."""

    def __init__(
        self,
        table: Table,
        options: TableOptions,
        roles: Roles,
        methods: Sequence[Method],
        *,
        comparing: bool = False,
        in_time: bool = False,
    ) -> None:
        expanding = [method for method in methods if method.expands_terms]
        transforms = {method.option("transform") for method in methods}
        families = {method.objective for method in methods}
        if options.exposure and any(m.option("family") == "auto" for m in methods):
            families = {Poisson()}  # every family that can be chosen needs a target of 0 or more
        purpose = Purpose(
            family=families.pop() if len(families) == 1 else GAUSSIAN,
            transform=transforms.pop() if len(transforms) == 1 else None,
            expanded=bool(expanding),
            unexpanded=len(expanding) < len(methods),
            impute=comparing or methods[0].imputes,
            intercept=any(method.intercept for method in expanding),
            comparing=comparing,
            in_time=in_time,
        )
        self._learned = learn(table, options, roles, purpose)
        self._made: dict[bool, Training] = {}

    @property
    def count(self) -> int:
        """How many rows can be used."""
        return sum(self._learned.account.counts)

    def data(self, method: Method) -> Dataset:
        return self.of(method).data

    @property
    def expanding_options(self) -> list[str]:
        """The options that were sent and that only the expanded view follows."""
        return self._learned.options.expanding

    def params(self, method: Method) -> dict[str, Any]:
        """Return the options that shaped the method's view, if it was made."""
        training = self._made.get(method.expands_terms)
        return training.params if training else {}

    def of(self, method: Method) -> Training:
        learned, expanded = self._learned, method.expands_terms
        if expanded not in self._made:
            blueprint, encoded, params = learned.view(expanded=expanded)
            data, weighted = learned.dataset(blueprint, encoded), learned.roles.weights is not None
            self._made[expanded] = Training(blueprint, encoded, data, weighted, params)
        _require_offset_taken(method, self._made[expanded].blueprint)
        return self._made[expanded]


def _require_offset_taken(method: Method, blueprint: Blueprint) -> None:
    if not blueprint.view.offsets:
        return
    option = "exposure" if blueprint.exposure else "formula"
    if not method.takes("offset"):
        what = "`exposure`" if blueprint.exposure else "offset"
        raise InvalidRequest(
            f"{method.method} takes no {what}. Use ols, ridge, lasso or additive.",
            errors=[([option], f"has an offset, which {method.method} does not take")],
            fixes=[Fix("method", "ridge")],
        )
    is_open = method.option("family") == "auto"
    if blueprint.exposure and method.objective.link != LOG and not is_open:
        reason = "multiplies the mean under a log link"
        raise InvalidRequest(
            f"`exposure` {reason}. Send family=poisson for counts, or tweedie for amounts.",
            errors=[([option], reason)],
            fixes=[Fix("family", "poisson"), Fix("family", "tweedie"), Fix("exposure")],
        )
