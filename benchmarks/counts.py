"""Real tables of counts and claims: the test deviance of `auto` beside a GLM's and LightGBM's."""

import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
from sklearn.metrics import mean_tweedie_deviance

from benchmarks.data import Body
from benchmarks.harness import PEER_PYTHON, PEERS, Run, Side, ours
from benchmarks.real_tables import RealTable

_QUARTERS_BELOW = 2_000  # rows, below which each quarter is tested in turn


@dataclass(frozen=True)
class CountTable(RealTable):
    exposure: str | None = None
    power: float = 1.0  # of the Tweedie deviance

    @property
    def options(self) -> dict[str, str]:
        return super().options | ({"exposure": self.exposure} if self.exposure else {})

    def splits(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        frame = pd.concat(self.split())
        frame = frame[frame[self.exposure] > 0] if self.exposure else frame
        quarters = np.arange(len(frame)) * 4 // len(frame)
        for quarter in range(4) if len(frame) < _QUARTERS_BELOW else [3]:
            yield frame[quarters != quarter], frame[quarters == quarter]


TABLES = {
    "insurance": CountTable("MASS", "Insurance", "Claims", exposure="Holders"),
    "ships": CountTable("MASS", "ships", "incidents", exposure="service"),
    "medicaid": CountTable("AER", "Medicaid1986", "visits", exposure="exposure"),
    "absences": CountTable("MASS", "quine", "Days"),
    "trips": CountTable("AER", "RecreationDemand", "trips"),
    "articles": CountTable("pscl", "bioChemists", "art"),
    "patents": CountTable("Ecdat", "PatentsRD", "patent", ["fi"]),
    "arrests": CountTable("wooldridge", "crime1", "narr86", ["nfarr86", "nparr86"]),
    "doctors": CountTable("AER", "DoctorVisits", "visits"),
    "visits": CountTable("AER", "NMES1988", "visits"),
    "stays": CountTable("COUNT", "rwm5yr", "hospvis", ["id"]),
    "expenses": CountTable("Ecdat", "MedExp", "med", power=1.5),
}


def _predictions(side: Side, table: CountTable, train: Path, test: Path) -> tuple[str, np.ndarray]:
    """What auto chose, and its predictions above each peer's."""
    options = table.options | {"method": "auto", "predictions": False}
    model = orjson.loads(side.call("/v1/models", Body(train.read_bytes(), "text/csv"), **options))
    answer = side.call(f"/v1/models/{model['id']}/predict", Body(test.read_bytes(), "text/csv"))
    line = [PEER_PYTHON, "counts.py", train, test, table.target, str(table.power), table.exposure]
    peers = np.loadtxt(subprocess.check_output(list(filter(None, line)), cwd=PEERS).splitlines())
    chosen = f"{model['method']} ({model['params'].get('family', 'gaussian')})"
    return chosen, np.vstack([orjson.loads(answer)["predictions"], peers])


def _measure(side: Side, table: CountTable, folder: Path) -> tuple[set[str], np.ndarray]:
    files, chosen, deviances = (folder / "train.csv", folder / "test.csv"), set(), []
    for frames in table.splits():
        for frame, file in zip(frames, files, strict=True):
            frame.to_csv(file, index=False)
        choice, predictions = _predictions(side, table, *files)
        chosen.add(choice)
        y = frames[1][table.target]
        # A prediction of 0 is all but infinitely wrong, unless the target is 0 too.
        means = predictions.clip(min=1e-100)
        deviances.append([mean_tweedie_deviance(y, own, power=table.power) for own in means])
    return chosen, np.mean(deviances, axis=0)


def main(run: Run) -> None:
    run.header("Table", "auto chose", "Its deviance", "Over a GLM's", "Over LightGBM's")
    ratios = []
    with ours() as side, tempfile.TemporaryDirectory() as folder:
        for name in filter(run.wants, TABLES):
            chosen, (own, *peers) = _measure(side, TABLES[name], Path(folder))
            ratios.append(own / np.array(peers))
            run.line(
                name, ", ".join(sorted(chosen)), f"{own:.4g}", *map("{:.3f}".format, ratios[-1])
            )
    if ratios:
        run.line("Geometric mean", "", "", *map("{:.3f}".format, np.exp(np.log(ratios).mean(0))))
