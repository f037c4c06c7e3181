"""The SELECT that adds a model's prediction to a table."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sqlglot import exp

from leastwise.core.errors import InvalidRequest
from leastwise.engine.additive.fit import AdditiveFit
from leastwise.engine.grouped.absorbed.fit import AbsorbedFit
from leastwise.engine.grouped.members.fit import MembersFit
from leastwise.engine.linear.fit import LinearFit
from leastwise.engine.method import Fit
from leastwise.engine.tuning.transformed import TransformedFit
from leastwise.features.blueprint import Blueprint
from leastwise.features.sql.builder import Expression, Operand
from leastwise.features.sql.cells import TABLE_ALIAS, Conventions, Sql
from leastwise.models.export.additive import additive_score
from leastwise.models.export.linear import LinearWriter
from leastwise.models.export.members import members_score
from leastwise.models.export.score import Score, back_transformed
from leastwise.models.model import Model

_SUM = "lw_sum"
_Steps = Sequence[Mapping[str, Expression]]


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

    def absorbed(self, fit: AbsorbedFit) -> Score:
        addends = self.lines.addends(fit.line)
        for key, factor in zip(self.blueprint.view.keys, fit.factors, strict=True):
            *effects, unseen = factor.effects.tolist()
            addends.append(key.sql_lookup(self.sql, effects, unseen))
        return Score(self.sql.total(addends))

    def additive(self, fit: AdditiveFit) -> Score:
        return additive_score(self.sql, self.blueprint.view, fit.model)

    def members(self, fit: MembersFit) -> Score:
        return members_score(self.sql, self.lines, self.blueprint.view.keys[0], fit, self.score)

    def unpredictable(self) -> list[Expression]:
        """Conditions for the rows that get NULL."""
        sql, view = self.sql, self.blueprint.view
        conditions = [found for name in view.numeric if (found := sql.unreadable(name))]
        if not self.blueprint.impute:
            conditions += [sql.is_missing(name) for name in view.numeric]
            conditions += [term.sql_is_unknown(sql) for term in view.categorical.values()]
            conditions += [key.sql_is_missing(sql) for key in view.keys]
        return conditions


# By `Fit.kind`.
_KINDS: dict[str, Callable[[_Writer, Any], Score]] = {
    "linear": _Writer.linear,
    "least_squares": _Writer.linear,
    "absorbed": _Writer.absorbed,
    "additive": _Writer.additive,
    "transformed": _Writer.transformed,
    "members": _Writer.members,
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
    # Each step names values that the next one uses many times.
    steps = [sql.inputs, {_SUM: total}] if score.response else [sql.inputs]
    if score.response:
        z = exp.column(_SUM)
        total = sql.first([(sql.is_null(z), None)], score.response(z))
    nest = _around_the_table if dialect == "duckdb" else _beside_the_table
    return sql.render(nest(sql, source, [step for step in steps if step], total)) + "\n"


def _beside_the_table(sql: Sql, table: Expression, steps: _Steps, value: Expression) -> Expression:
    """The steps go in a subquery for each row, where their names stay out of the answer."""
    inner = None
    for step in steps:
        # OFFSET keeps PostgreSQL from writing a value out again at each use.
        fence = "\nOFFSET 0" * (sql.dialect == "postgres")
        earlier: list[Expression] = [] if inner is None else [exp.Star()]
        inner = sql.block(_select(sql, [*earlier, *_aliased(step)], inner, "step", fence))
    if inner is not None:
        value = sql.block(_select(sql, [value], inner, "step"))
    return _select(sql, [_all_columns(), *_aliased({"prediction": value})], table)


def _around_the_table(sql: Sql, table: Expression, steps: _Steps, value: Expression) -> Expression:
    """For DuckDB, which would make a join of a subquery for each row, and lose the rows' order."""
    for step in steps:
        table = sql.block(_select(sql, [_all_columns(), *_aliased(step)], table))
    own = _all_columns(but=[name for step in steps for name in step])
    return _select(sql, [own, *_aliased({"prediction": value})], table)


def _all_columns(but: Sequence[str] = ()) -> Expression:
    star = exp.Star(except_=[exp.column(name) for name in but])
    return exp.Column(this=star, table=exp.to_identifier(TABLE_ALIAS))


def _aliased(values: Mapping[str, Expression]) -> list[Expression]:
    return [exp.Alias(this=value, alias=exp.to_identifier(name)) for name, value in values.items()]


def _select(
    sql: Sql,
    columns: list[Expression],
    source: Expression | None,
    alias: str = TABLE_ALIAS,
    ending: str = "",
) -> Expression:
    listed = ",\n".join(map(sql.render, columns)).replace("\n", "\n  ")
    origin = "" if source is None else f"\nFROM {sql.render(source)} AS {alias}"
    return exp.Var(this=f"SELECT\n  {listed}{origin}{ending}")
