"""Several models' coefficients in one table, as text, Markdown or LaTeX."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from rich.cells import cell_len

from leastwise.answers.display import distinguished, number, printable
from leastwise.core.errors import quoted
from leastwise.models.report import Report

TableFormat = Literal["text", "markdown", "latex"]

_LONGEST_CELL = 80
_STARS = 0.05, 0.01, 0.001
_LEGEND = "Standard errors in brackets. * p < 0.05, ** p < 0.01, *** p < 0.001."
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|~&$]")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # at the start of a row, \\ would take them
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "²": r"\textsuperscript{2}", "–": "--"}
)


class Cell(NamedTuple):
    text: str = ""
    stars: int = 0


Row = list[Cell]


def side_by_side(reports: Sequence[Report], titles: Sequence[str], format: TableFormat) -> str:
    """Write a column for each model, with a row for each term that any has."""
    if format not in _WRITERS or not reports:
        raise ValueError(
            f"A table takes one or more models, and a format of {', '.join(_WRITERS)}."
        )
    estimates, facts = list(map(_estimates, reports, titles)), list(map(_facts, reports))
    terms = list(dict.fromkeys(term for own in estimates for term in own))
    body = []
    for term, label in zip(terms, distinguished(terms, _LONGEST_CELL), strict=True):
        values, errors = zip(*(own.get(term, (Cell(), Cell())) for own in estimates), strict=True)
        body += [[Cell(label), *values], *[[Cell(), *errors]] * any(own.text for own in errors)]
    labels = sorted({label: None for own in facts for label in own}, key=lambda label: label[0])
    foot = [_row(label[1], [own.get(label, "") for own in facts]) for label in labels]
    head = [_row("", titles), _row("Target", list(map(_target, reports)))]
    legend = _LEGEND * any(report.inference for report in reports)
    return _WRITERS[format]([head, body, foot], legend).rstrip()


def _row(label: str, texts: Sequence[str]) -> Row:
    return [Cell(printable(text, _LONGEST_CELL)) for text in (label, *texts)]


def _target(report: Report) -> str:
    transform = report.params.get("transform", "none")
    return report.target if transform == "none" else f"{transform}({report.target})"


def _estimates(report: Report, title: str) -> dict[str, tuple[Cell, Cell]]:
    """Give each term's coefficient and its standard error, if it has one."""
    if found := report.inference:
        columns = zip(found.terms, found.estimates, found.std_errors, found.p_values, strict=True)
        return {
            term: (
                Cell(number(value, 4), sum(p is not None and p < level for level in _STARS)),
                Cell(f"({number(error, 4)})"),
            )
            for term, value, error, p in columns
        }
    if report.coefficients is None:
        raise ValueError(f"Model {quoted(title)} has no one set of coefficients to put in a table.")
    pairs = [
        ("(intercept)", report.intercept),
        *zip(report.terms, report.coefficients, strict=True),
    ]
    return {term: (Cell(number(value, 4)), Cell()) for term, value in pairs}


def _facts(report: Report) -> dict[tuple[int, str], str]:
    """Give the rows under the coefficients, each by its rank and its label."""
    family, found = report.params.get("family", "gaussian"), report.inference
    method = report.method if family == "gaussian" else f"{report.method}, {family}"
    facts = {
        (1, "Method"): "two-stage" if found and found.first_stage else method,
        (3, "Rows"): f"{report.n_rows:,}",
        (4, "R²"): number(report.metrics.r2, 4),
    }
    if found is None:
        return facts
    facts |= {(0, f"Effects of {name}"): "yes" for name in found.absorbed or ()}
    facts |= {(5, "Within R²"): number(found.within_r2, 4)} if found.absorbed else {}
    for test in found.first_stage or ():
        facts[6, f"First-stage F, {test['term']}"] = number(test["f"], 4)
    return facts | {(2, "Errors"): _error_kind(report)}


def _error_kind(report: Report) -> str:
    if report.inference and report.inference.clusters:
        return f"by {' and '.join(report.inference.clusters)}"
    kind = str(report.params.get("covariance", "classic"))
    return {"classic": kind, "hac": f"HAC({report.params.get('lags')})"}.get(kind, kind.upper())


def _padded(blocks: Sequence[Sequence[Row]], spell: Callable[[Cell], str]) -> list[list[list[str]]]:
    """Spell the cells and give each column one width, with the labels to the left."""
    spelled = [[list(map(spell, row)) for row in block] for block in blocks]
    rows = [row for block in spelled for row in block]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        for place, (text, width) in enumerate(zip(row, widths, strict=True)):
            spaces = " " * (width - cell_len(text))
            row[place] = spaces + text if place else text + spaces
    return spelled


def _text(blocks: Sequence[Sequence[Row]], legend: str) -> str:
    padded = _padded(blocks, lambda cell: cell.text + ("*" * cell.stars).ljust(len(_STARS)))
    rule = "-" * cell_len(" ".join(padded[0][0]))
    texts = ["\n".join(" ".join(row).rstrip() for row in block) for block in padded]
    return f"\n{rule}\n".join([*texts, legend])


def _markdown(blocks: Sequence[Sequence[Row]], legend: str) -> str:
    def spell(cell: Cell) -> str:
        return _MARKDOWN_SIGNS.sub(r"\\\g<0>", cell.text + "*" * cell.stars)

    header, *rows = (row for block in _padded(blocks, spell) for row in block)
    rule = [":--", *["--:"] * (len(header) - 1)]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([*lines, "", spell(Cell(legend))])


def _latex(blocks: Sequence[Sequence[Row]], legend: str) -> str:
    def spell(cell: Cell) -> str:
        text = re.sub(r"(?<!-)-(?=[0-9])", "$-$", cell.text.translate(_LATEX))
        return text + f"$^{{{'*' * cell.stars}}}$" * bool(cell.stars)

    count = len(blocks[0][0])
    lines = [rf"\begin{{tabular}}{{l{'c' * (count - 1)}}}", r"\hline"]
    for block in _padded(blocks, spell):
        lines += [*(" & ".join(row) + r" \\" for row in block), r"\hline"]
    if legend:
        lines.append(rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {spell(Cell(legend))}}} \\")
    return "\n".join([*lines, r"\end{tabular}"])


_WRITERS: Mapping[str, Callable[[Sequence[Sequence[Row]], str], str]] = {
    "text": _text,
    "markdown": _markdown,
    "latex": _latex,
}
