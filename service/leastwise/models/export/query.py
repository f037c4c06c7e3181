"""The SELECT that adds a model's prediction to a table."""

from collections.abc import Callable
from typing import Any

from sqlglot import exp

from leastwise.engine.fits.linear import LinearFit
from leastwise.engine.fits.transformed import TransformedFit
from leastwise.engine.method import Fit
from leastwise.errors import InvalidRequest
from leastwise.features.blueprint import Blueprint
from leastwise.features.sql.builder import Expression, Operand
from leastwise.features.sql.cells import TABLE_ALIAS, Conventions, Sql
from leastwise.models.export.linear import LinearWriter
from leastwise.models.export.score import Score, back_transformed
from leastwise.models.model import Model

_SUM = "leastwise_sum"


class _Writer:
    def __init__(self, sql: Sql, blueprint: Blueprint) -> None:
        self.sql, self.blueprint, self.lines = sql, blueprint, LinearWriter(sql, blueprint)

    def score(self, fit: Fit) -> Score:
        if fit.kind not in _KINDS:
            raise InvalidRequest(
                "lwlr fits a line for each row from all its training rows, so it has no SQL. Fit "
                "method=additive, which also bends."
            )
        return _KINDS[fit.kind](self, fit)

    def linear(self, fit: LinearFit) -> Score:
        return Score(self.sql.total(self.lines.addends(fit.line)))

    def transformed(self, fit: TransformedFit) -> Score:
        return Score(self.score(fit.inner).total, lambda z: back_transformed(self.sql, fit.back, z))

    def unpredictable(self) -> list[Expression]:
        """Conditions for the rows that get NULL."""
        sql, view = self.sql, self.blueprint.view
        conditions = [found for name in view.numeric if (found := sql.unreadable(name))]
        if not self.blueprint.impute:
            conditions += [sql.is_missing(name) for name in view.numeric]
            conditions += [term.sql_is_unknown(sql) for term in view.categorical.values()]
        return conditions


# By `Fit.kind`.
_KINDS: dict[str, Callable[[_Writer, Any], Score]] = {
    "linear": _Writer.linear,
    "least_squares": _Writer.linear,
    "transformed": _Writer.transformed,
}


def query(model: Model, dialect: str, table: str) -> str:
    blueprint = model.blueprint
    known = Conventions(
        blueprint.dates, blueprint.clocks, blueprint.flag_columns, blueprint.na, blueprint.not_na
    )
    writer = _Writer(sql := Sql(dialect, known), blueprint)
    score = writer.score(model.fit)
    guards: list[tuple[Operand, Operand]] = [(found, None) for found in writer.unpredictable()]
    total = sql.double(sql.block(sql.first(guards, score.total)))
    *folders, name = (exp.to_identifier(part, quoted=True) for part in table.split("."))
    source: Expression = exp.Table(
        this=name, **dict(zip(("db", "catalog"), folders[::-1], strict=False))
    )
    everything = exp.Column(this=exp.Star(), table=exp.to_identifier(TABLE_ALIAS))
    if score.response is not None:
        # The response uses the sum many times, so the sum gets a name.
        z, named = exp.column(_SUM), exp.Alias(this=total, alias=exp.to_identifier(_SUM))
        response = sql.first([(sql.is_null(z), None)], score.response(z))
        if dialect == "duckdb":  # where a correlated subquery becomes a join, and loses the order
            source = sql.block(_select(sql, [everything, named], source))
            everything = exp.Column(
                this=exp.Star(except_=[z]), table=exp.to_identifier(TABLE_ALIAS)
            )
            total = response
        else:
            # OFFSET keeps PostgreSQL from writing the sum out again at each use.
            once = f"SELECT {sql.render(named)}" + " OFFSET 0" * (dialect == "postgres")
            total = sql.block(_select(sql, [response], sql.block(exp.Var(this=once)), "sums"))
    prediction = exp.Alias(this=total, alias=exp.to_identifier("prediction"))
    return sql.render(_select(sql, [everything, prediction], source)) + "\n"


def _select(
    sql: Sql, columns: list[Expression], source: Expression, alias: str = TABLE_ALIAS
) -> Expression:
    listed = ",\n".join(map(sql.render, columns)).replace("\n", "\n  ")
    return exp.Var(this=f"SELECT\n  {listed}\nFROM {sql.render(source)} AS {alias}")
