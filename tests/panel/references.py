"""Writes references.json: `python -m tests.panel.references`, with pyfixest and R's fixest."""

import json
import subprocess
import tempfile
from pathlib import Path

import pyfixest

from tests.panel.data import CASES, TABLES, panel

FIXEST = """
suppressMessages(library(fixest)); setFixest_notes(FALSE)
for (case in strsplit(readLines(file("stdin")), ";")) {
  rows <- read.csv(case[1], na.strings = "")
  fit <- suppressWarnings(feols(as.formula(case[2]), rows,
    vcov = if (case[3] == "-") "iid" else as.formula(paste("~", case[3])),
    weights = if (case[4] == "w") ~w, fixef.tol = 1e-11))
  cat(format(suppressWarnings(c(coef(fit), se(fit), pvalue(fit))), digits = 15), "\\n")
}
"""


def main(folder):
    found, lines = {}, []
    for case in CASES:
        table, absorb, cluster, weights = case
        frame = panel(**TABLES[table]).dropna(subset=cluster.split())
        frame.to_csv(path := folder / f"{len(lines)}.csv", index=False)
        formula = "y ~ a + b" + (" | " + absorb.replace(" ", " + ") if absorb else "")
        ways = cluster.replace(" ", " + ")
        lines.append(f"{path};{formula};{ways or '-'};{weights or '-'}")
        fit = pyfixest.feols(
            formula,
            frame,
            vcov={"CRV1": ways} if ways else "iid",
            weights=weights or None,
            demeaner=pyfixest.MapDemeaner(fixef_tol=1e-12),
        )
        found["/".join(case)] = {
            "n_rows": int(fit._N),
            "r2": fit._r2,
            "within_r2": fit._r2_within if absorb else None,
            "pyfixest": [*fit.coef(), *fit.se(), *fit.pvalue()],
        }
    text = subprocess.check_output(
        ["Rscript", "-e", FIXEST], input="\n".join(lines) + "\n", text=True
    )
    for own, line in zip(found.values(), text.splitlines(), strict=True):
        own["fixest"] = list(map(float, line.split()))
    entries = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in found.items())
    Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(entries) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
