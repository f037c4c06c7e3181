"""From format 1, which version 0.1.0 wrote, to format 2."""

from typing import Any, Literal

from pydantic import JsonValue

from leastwise.models.report import Document, Report
from leastwise.models.stored.blueprint import BlueprintV1
from leastwise.models.stored.records import StoredModel, Tree

# Format 1 gave every row of equal weight the same interval.
_EVEN = {
    "is_skewed": False,
    "spread": {"curves": [], "evidence": 0.0},
    "transform": "none",
    "heeds_variance": False,
}


class StoredModelV1(Document):
    """A model as format 1 holds it."""

    format: Literal[1]
    report: Report
    method: dict[str, JsonValue]
    encoding: BlueprintV1
    summary: Tree
    weighted: bool
    line: Tree | None
    rows: Tree | None
    path: Tree | None
    held_out: Tree | None
    sample: Tree

    def _report(self) -> Report:
        """Only ols still drops incomplete rows unasked, so `params` must say that this fit did."""
        report = self.report
        if report.method == "ols" or not report.rows_dropped:
            return report
        return report.model_copy(update={"params": {"missing": "drop"} | report.params})

    def upgraded(self) -> StoredModel:
        fit: Tree = {"kind": "linear", "summary": self.summary, "line": self.line}
        if self.rows is not None:
            fit = {"kind": "local", "summary": self.summary, "rows": self.rows}
        elif self.report.method == "ols":
            fit |= {"kind": "least_squares", "rss": self.report.metrics.rss}
        path = self.path and self.path | {"weight": self.summary.get("weight")}
        return StoredModel(
            format=2,
            report=self._report(),
            method=self.method,
            blueprint=self.encoding.upgraded(),
            weighted=self.weighted,
            fit=_with_dtypes(fit),
            path=_with_dtypes(path),
            calibration=_with_dtypes(self.held_out and {"scores": self.held_out} | _EVEN),
            sample=_with_dtypes(self.sample),
        )


def _with_dtypes(value: Any, key: str = "") -> Any:
    """Format 1 left an array's type to its place: only `terms` holds whole numbers."""
    if not isinstance(value, dict):
        return value
    if "shape" in value:
        return value | {"dtype": "int64" if key == "terms" else "float64"}
    return {name: _with_dtypes(item, name) for name, item in value.items()}
