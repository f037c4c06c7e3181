"""Members as SQL: a lookup by the key, which ends in the pooled model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.engine.grouped.members.fit import BATCHED, POOLED, Member, MembersFit
from leastwise.engine.grouped.members.lines import MemberLines
from leastwise.engine.method import Fit
from leastwise.engine.response.transform import BackTransform
from leastwise.features.sql.builder import Expression, Operand
from leastwise.features.sql.cells import Sql
from leastwise.features.terms.key import Key
from leastwise.models.export.linear import LinearWriter
from leastwise.models.export.score import Score, back_transformed


def members_score(
    sql: Sql, lines: LinearWriter, key: Key, fit: MembersFit, score: Callable[[Fit], Score]
) -> Score:
    def of_member(member: Member) -> Score:
        if (line := member.line) is None:
            return score(member.fit)
        found = Score(sql.total(lines.addends(line)))
        if back := member.fit.back_transform:
            return replace(found, response=partial(back_transformed, sql, back))
        return found

    pooled, scores = of_member(fit.pooled), {}
    for level, route in enumerate(fit.routes[:-1].tolist()):
        if route == BATCHED and fit.batched:
            scores[level] = _batched_score(sql, lines, fit.batched, level)
        elif route != POOLED:
            scores[level] = of_member(fit.member(route))

    def response(z: Expression) -> Expression:
        means = {level: own.response(z) if own.response else z for level, own in scores.items()}
        return _by_level(sql, key, means, pooled.response(z) if pooled.response else z)

    total = _by_level(sql, key, {level: own.total for level, own in scores.items()}, pooled.total)
    return Score(total, response if any(s.response for s in (pooled, *scores.values())) else None)


def _batched_score(sql: Sql, lines: LinearWriter, fit: MemberLines, level: int) -> Score:
    slot = int(fit.slots[level])
    total = sql.total(lines.addends(fit.lines.line(slot)))
    if fit.transform == "none":
        return Score(total)
    back = BackTransform(fit.transform, np.zeros(1), fit.lines.corrections[[slot]])
    return Score(total, partial(back_transformed, sql, back))


def _by_level(sql: Sql, key: Key, values: Mapping[int, Operand], otherwise: Operand) -> Expression:
    texts = key.sql_keys(sql)
    missing = values.get(-1 if key.missing_code is None else key.missing_code)
    gaps = [] if missing is None else [(key.sql_is_missing(sql), missing)]
    entries = [(texts[level], value) for level, value in values.items()]
    return sql.lookup(key.sql(sql), entries, sql.first(gaps, otherwise))
