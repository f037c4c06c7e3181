"""Learning a blueprint from the training table."""

import math
from collections import Counter
from functools import partial

from leastwise.batches import Batches
from leastwise.errors import InvalidData, LimitExceeded, Note, listed, quoted
from leastwise.features.blueprint import Blueprint
from leastwise.features.encoded import Encoded, encode, table_rows
from leastwise.features.options import Roles, TableOptions
from leastwise.features.request import resolve
from leastwise.features.rows import Rows, role_values
from leastwise.features.selection import choose, screen
from leastwise.features.terms import Terms
from leastwise.features.totals import check_totals
from leastwise.tables.block import Reading, settle
from leastwise.tables.cells.spelling import fold, parse_number
from leastwise.tables.names import repeated
from leastwise.tables.table import Table
from leastwise.work import limits


def learn(table: Table, options: TableOptions, roles: Roles) -> tuple[Blueprint, Encoded]:
    table.require_rows()
    given = roles.given()
    decimal = options.decimal or table.decimal
    reading = Reading(decimal, options.na or (), options.not_na or ())
    request = screen(table, resolve(table, options, given), reading)
    arrays = role_values(table, given | {"target": None})
    used = frozenset([*request.candidates, *request.roles.values()])
    table.require_readable(used)
    blocks = table.derive(table.blocks, partial(settle, columns=used, reading=reading))
    plan, notes = choose(table, blocks, request, options)

    rows, sizes = table_rows(table, blocks, plan, arrays)
    features = [plan.names[column] for column in plan.features]
    levels = _levels(rows, features) if plan.categories else {}
    terms = Terms(features, levels, options.degree, options.interactions)
    terms.check_count()
    if table.streamed:
        rows, sizes = table_rows(table, blocks, plan, arrays, max(1, terms.count))
    encoded = encode(table, rows, sizes, terms, notes, target=True, unseen="null")
    _check_terms(terms)
    encoded.notes += _near_twins(levels)
    if table.reread:  # text and workbooks, which people write
        encoded.notes += check_totals(table, encoded)

    layout = list(plan.names[: max(table.width - table.padding, max(plan.features) + 1)])
    blueprint = Blueprint(
        target=request.target,
        features=features,
        levels=levels,
        dates={plan.names[column]: form for column, form in plan.dates.items()},
        degree=options.degree,
        interactions=options.interactions,
        weights=plan.names[plan.roles["weights"]] if "weights" in plan.roles else None,
        layout=None if table.form == "json" or layout == features else layout,
        delimiter=table.delimiter,
        decimal=decimal if decimal in (".", ",") else None,
        na=options.na or [],
        not_na=options.not_na or [],
    )
    return blueprint, encoded


def _check_terms(terms: Terms) -> None:
    if not terms.count:
        raise InvalidData(
            f"In the rows that can be used, {listed(terms.features)} never varies, so there is "
            "nothing to predict from. Add rows or features.",
            columns=terms.features[:20],
        )
    if twice := repeated(terms.names):
        raise InvalidData(
            f"Two terms would both be named {listed(twice)}. Rename the column that has ^, : or = "
            "in its name, or leave it out with `exclude`.",
            columns=twice[:20],
        )


def _near_twins(levels: dict[str, list[str]]) -> list[Note]:
    twins = [name for name, own in levels.items() if repeated([fold(v).rstrip(".,;") for v in own])]
    message = f"Levels of {listed(twins)} differ only in a closing mark, and were kept apart"
    return [Note(code="similar_levels", message=message)] if twins else []


def _levels(rows: Batches[Rows], features: list[str]) -> dict[str, list[str]]:
    """The levels of each category in the rows that the fit uses."""
    spellings: dict[int, Counter[str]] = {}
    for counts in rows.map(_count_labels):
        for place, own in counts.items():
            spellings.setdefault(place, Counter()).update(own)
            if len(spellings[place]) > limits().max_terms:
                raise LimitExceeded(
                    f"{quoted(features[place])} has more levels than a model may have terms, "
                    f"{limits().max_terms:,} (LEASTWISE_MAX_TERMS). Leave it out, or merge levels.",
                    columns=[features[place]],
                )
    # With no usable row there is no level either; a stand-in lets the rows be counted and refused.
    return {features[place]: _sorted_levels(own) or [""] for place, own in spellings.items()}


def _count_labels(rows: Rows) -> dict[int, dict[str, int]]:
    unused = rows.unused()
    counts = {}
    for place, text in rows.labels.items():
        pairs = zip(text.values, text.counts(unused).tolist(), strict=True)
        counts[place] = {value: count for value, count in pairs if count}
    return counts


def _sorted_levels(spellings: Counter[str]) -> list[str]:
    """Each level in its commonest spelling: numbers by value, then words whatever their case."""
    levels: dict[str, str] = {}
    for spelling in sorted(spellings, key=lambda spelling: (-spellings[spelling], spelling)):
        levels.setdefault(fold(spelling), spelling)

    def order(folded: str) -> tuple[float, str]:
        number = parse_number(folded, "point?")
        return math.inf if number is None else number, folded

    return [levels[folded] for folded in sorted(levels, key=order)]
