"""A test, by their targets, of whether spellings that differ in letter case are one level."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import scipy

from leastwise.core.batches import Batches
from leastwise.core.errors import Fix, InvalidData, Note, listed, quoted
from leastwise.features.frame.frame import Frame
from leastwise.features.terms.category import Category
from leastwise.features.terms.levels import Spellings
from leastwise.tables.names import repeated

# The chance that a table is refused though its spellings are only slips.
_SIGNIFICANCE = 1e-3
_LEVELS_SHOWN = 4

# A spelling's rows: their count, their weight, their targets' mean, and the squares about it.
Targets = tuple[int, float, float, float]

_CASED, _FOLDED = Category("", cased=True), Category("")


def check(
    frames: Batches[Frame],
    categories: Sequence[tuple[Category, Spellings]],
    asked: str | None,
    *,
    alone: bool,
) -> list[Note]:
    """Note the spellings that were merged or kept apart. Unless `asked`, refuse any doubt.

    With `alone`, the features are all categories, and merging must not leave them all constant.
    """
    notes = _similar_notes(term for term, _ in categories)
    merged = [(term, seen) for term, seen in categories if len(seen.weights) > len(term.levels)]
    found = {} if asked else {term.column: _twins(seen.weights) for term, seen in merged}
    if groups := {name: own for name, own in found.items() if own}:
        _require_alike(frames, groups)
        if alone and all(len(term.levels) < 2 for term, _ in categories):
            name, (group, *_) = next(iter(groups.items()))
            raise InvalidData(
                f"In {quoted(name)}, {listed(group)} differ only in letter case, and no "
                "feature varies otherwise. Send letter_case=keep if they are different levels.",
                columns=[name],
                fixes=[Fix("letter_case", "keep")],
            )
    return notes + [_merged_note(name, own) for name, own in groups.items()]


def later_notes(categories: Iterable[tuple[Category, Spellings]]) -> list[Note]:
    """Note the spellings that an update merges, as its fit did."""
    found = {t.column: _twins([*t.levels, *seen.weights]) for t, seen in categories if not t.cased}
    advice = "a new fit with letter_case=keep"
    return [_merged_note(name, own, advice) for name, own in found.items() if own]


def _twins(texts: Iterable[str | None]) -> list[list[str]]:
    """Find the groups of spellings that differ in letter case alone."""
    groups = defaultdict(set)
    for text in filter(None, texts):
        groups[_FOLDED.key(text)].add(_CASED.key(text))
    return sorted(sorted(group) for group in groups.values() if len(group) > 1)


def _merged_note(column: str, groups: list[list[str]], advice: str = "letter_case=keep") -> Note:
    shown = "; ".join(listed(group) for group in groups[:_LEVELS_SHOWN])
    more = "; and more" * (len(groups) > _LEVELS_SHOWN)
    message = (
        f"In {quoted(column)}, spellings of one level were merged ({shown}{more}); "
        f"{advice} keeps them apart"
    )
    return Note(code="levels_merged", message=message)


def _similar_notes(terms: Iterable[Category]) -> list[Note]:
    alike = [t.column for t in terms if repeated([key.rstrip(".,;") for key in t.codes])]
    message = f"Levels of {listed(alike)} differ only in a closing mark, and were kept apart"
    return [Note(code="similar_levels", message=message)] if alike else []


def _require_alike(frames: Batches[Frame], groups: Mapping[str, list[list[str]]]) -> None:
    """Test each group, and all of a column's together, by one-way analysis of variance."""
    wanted = {name: {text for group in own for text in group} for name, own in groups.items()}
    targets: dict[tuple[str, str], list[Targets]] = defaultdict(list)
    for found in frames.map(partial(_targets, wanted=wanted)):
        for key, own in found:
            targets[key] = [_pooled([*targets[key], own])]
    for name, own_groups in groups.items():
        tables = np.array([_variance_table([targets[name, t][0] for t in g]) for g in own_groups])
        between, df_between, within, df_within = np.vstack([tables, tables.sum(axis=0)]).T
        with np.errstate(all="ignore"):
            ratio = (between / df_between) / (within / df_within)
        p_values = np.where(df_within > 1, scipy.special.fdtrc(df_between, df_within, ratio), 1)
        if (p_values < _SIGNIFICANCE / len(tables)).any():
            group = own_groups[int(np.nan_to_num(p_values[:-1], nan=1).argmin())]
            raise InvalidData(
                f"In {quoted(name)}, {listed(group)} differ only in letter case, yet their targets "
                "differ. Send letter_case=keep if they are different levels, or "
                "letter_case=ignore if they are one.",
                columns=[name],
                fixes=[Fix("letter_case", "keep"), Fix("letter_case", "ignore")],
            )


def _targets(
    rows: Frame, *, wanted: Mapping[str, set[str]]
) -> list[tuple[tuple[str, str], Targets]]:
    used = rows.used
    y = rows.roles["target"][used]
    weights = rows.roles["weights"][used] if "weights" in rows.roles else np.ones(len(y))
    found = []
    for name, texts in wanted.items():
        text = rows.labels[name]
        codes, size = text.codes[used] + 1, len(text.values) + 1
        counts, totals = np.bincount(codes, minlength=size), np.bincount(codes, weights, size)
        means = np.bincount(codes, weights * y, size) / np.where(counts, totals, 1)
        squares = np.bincount(codes, weights * (y - means[codes]) ** 2, size)
        for code, value in enumerate(map(_CASED.key, text.values), 1):
            if counts[code] and value in texts:
                own = int(counts[code]), totals[code], means[code], squares[code]
                found.append(((name, value), own))
    return found


def _pooled(parts: list[Targets]) -> Targets:
    counts, weights, means, squares = np.array(parts).T
    mean = weights @ means / weights.sum()
    return int(counts.sum()), weights.sum(), mean, squares.sum() + weights @ (means - mean) ** 2


def _variance_table(spellings: list[Targets]) -> tuple[float, int, float, int]:
    """Give the squares between the spellings and within them, with their degrees of freedom."""
    count, weight, mean, total = _pooled(spellings)
    within = sum(squares for *_, squares in spellings)
    rounding = weight * (1e-12 * mean) ** 2
    return max(0, total - within), len(spellings) - 1, within + rounding, count - len(spellings)
