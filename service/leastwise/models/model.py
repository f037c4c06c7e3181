"""A fitted model. Its fields, as JSON, are the format of the store, of export and of import."""

import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field

from leastwise.engine.arrays import Vector
from leastwise.engine.data.dataset import Part
from leastwise.engine.data.rows import Rows
from leastwise.engine.data.summary import Summary
from leastwise.engine.inference import Design
from leastwise.engine.linear import LinearFits
from leastwise.engine.methods import AnyMethod
from leastwise.engine.methods.lwlr import Kernels
from leastwise.engine.methods.ols import Ols
from leastwise.engine.validation.tuning import Path, refit
from leastwise.features.blueprint import Blueprint
from leastwise.models.report import Document, Report

ID_PATTERN = "[0-9a-f]{24}"

Predictor = LinearFits | Kernels


def new_id() -> str:
    return secrets.token_hex(12)


@dataclass(frozen=True)
class Sample:
    """A bounded sample of the training rows, for plots. It holds at most one of their features."""

    actual: Vector
    fitted: Vector
    weights: Vector | None = None
    # Where just one feature varies: its term, its values, and the terms of one whole row.
    term: int | None = None
    x: Vector | None = None
    row: Vector | None = None


class Model(Document):
    """A model, whole. Arrays are packed, so that every bit survives."""

    format: Literal[1]
    report: Report
    method: Annotated[AnyMethod, Field(discriminator="method")]
    blueprint: Blueprint = Field(alias="encoding")
    summary: Summary
    weighted: bool
    line: LinearFits | None = Field(description="The coefficients of a linear method.")
    rows: Rows | None = Field(description="The training rows of a local method.")
    path: Path | None
    held_out: Vector | None = Field(description="Sorted √w·|r| of held-out rows, for intervals.")
    sample: Sample

    @property
    def id(self) -> str:
        return self.report.id

    @cached_property
    def whole(self) -> Part:
        def rows() -> Rows:
            assert self.rows is not None
            return self.rows

        return Part(self.summary, rows, self.blueprint.design)

    @cached_property
    def predictor(self) -> Predictor:
        fit = self.line or refit(self.method, self.whole).fit
        assert isinstance(fit, LinearFits | Kernels)
        return fit

    @cached_property
    def design(self) -> Design | None:
        """What exact intervals need; only least squares has them."""
        return self.method.design(self.whole) if isinstance(self.method, Ols) else None
