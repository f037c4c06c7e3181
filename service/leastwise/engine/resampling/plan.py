"""The plan of a cross-validation."""

from typing import Annotated, Literal, Self

from pydantic import Field

from leastwise.engine.options import Options, Penalty, Seed, Tunable

MOST_FOLDS, USUAL_FOLDS = 10_000, 10


class FoldPlan(Options):
    """Which rows are held out. The same plan on the same rows always gives the same folds."""

    folds: Annotated[int, Field(ge=2, le=MOST_FOLDS)] | Literal["auto", "loo"] = Field(
        "auto",
        description='How many folds (fewer when the rows are), or "loo" to leave one out. "auto" '
        "is 10; but `additive` and `auto` test only as many rows as a sound estimate needs.",
    )
    seed: Seed = 0
    split: Literal["random", "time"] = Field(
        "random", description="`time` trains each fold only on the rows before it."
    )
    copies: Literal["together", "apart"] = Field(
        "together",
        description="Rows with the same features and target stay in one fold, unless `apart`.",
        exclude_if=lambda value: value == "together",
    )
    rule: Literal["min", "1se"] = Field(
        "min", description="`1se` takes the simplest model within a standard error of the best."
    )
    tuned_from: Tunable[Penalty] | None = Field(
        None,
        description="What the method's value was chosen from, as a comparison records it. The "
        "held-out error then chooses afresh in each fold, and so is not optimistic.",
        exclude_if=lambda value: value is None,
    )

    @property
    def looks_forward(self) -> bool:
        return self.split == "time"

    def with_folds(self, folds: int | str) -> Self:
        return self.model_copy(update={"folds": folds})

    def in_full(self) -> Self:
        """Give the plan of a method that can afford to test every fold."""
        return self.with_folds(USUAL_FOLDS) if self.folds == "auto" else self

    def count(self, units: int) -> int:
        """Count the folds of a full test of this many rows or groups."""
        folds = self.in_full().folds
        return min(folds, units) if isinstance(folds, int) else units

    def as_made(self, folds: int) -> Self:
        """Give the plan to record, once it has made this many folds.

        In time, ties may merge stretches, and asking for fewer would cut them elsewhere.
        """
        keeps = self.looks_forward or not isinstance(self.folds, int)
        return self if keeps else self.with_folds(max(2, folds))
