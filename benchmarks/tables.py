"""Real tables, sent as they are: test error and time beside CatBoost, LightGBM and ridge."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import orjson

from benchmarks.data import Body
from benchmarks.harness import PEER_PYTHON, PEERS, Run, Side, duration, ours
from benchmarks.real_tables import RealTable, groups

# The test RMSE of `auto` in release 0.2.0, on each table that it did not refuse.
_FROZEN = orjson.loads(Path(__file__).with_name("frozen_errors.json").read_bytes())
_ERRORS = ("auto", "auto in 0.2.0", "LightGBM", "scikit-learn boosting", "Ridge pipeline")
_TIMES = ("auto", "CatBoost", "LightGBM")


def _own(side: Side, train: Path, test: Path, y, **options) -> tuple[float, float, str]:
    """Test RMSE, seconds to fit over HTTP, and the method that was fitted."""
    body = Body(train.read_bytes(), "text/csv")
    started = time.perf_counter()
    model = orjson.loads(side.call("/v1/models", body, predictions=False, **options))
    seconds = time.perf_counter() - started
    answer = side.call(f"/v1/models/{model['id']}/predict", Body(test.read_bytes(), "text/csv"))
    predictions = np.array(orjson.loads(answer)["predictions"], float)
    return np.sqrt(np.mean((predictions - y) ** 2)), seconds, model["method"]


def _measure(
    side: Side, name: str, table: RealTable, folder: Path
) -> tuple[str, list[float], list[float]]:
    """What auto chose, errors over CatBoost's, and times."""
    files, frames = (folder / "train.csv", folder / "test.csv"), table.split()
    for frame, file in zip(frames, files, strict=True):
        frame.to_csv(file, index=False)
    line = [PEER_PYTHON, "learners.py", *files, table.target]
    answer = subprocess.check_output(line, cwd=PEERS)
    boosting, catboost, lightgbm, ridge = np.loadtxt(answer.splitlines())
    y = frames[1][table.target].to_numpy(float)
    auto = _own(side, *files, y, method="auto", **table.options)
    rmses = auto[0], _FROZEN.get(name, np.nan), lightgbm[0], boosting[0], ridge[0]
    errors = [rmse / catboost[0] for rmse in rmses]
    return auto[2], errors, [found[1] for found in (auto, catboost, lightgbm)]


def _report(run: Run, side: Side, title: str, tables: dict[str, RealTable], folder: Path) -> None:
    run.header(title, "auto chose", *_ERRORS, *(f"{name}, time" for name in _TIMES))
    all_errors, all_times = [], []
    for name, table in tables.items():
        chosen, errors, times = _measure(side, name, table, folder)
        run.line(name, chosen, *(f"{error:.2f}" for error in errors), *map(duration, times))
        all_errors.append(errors)
        all_times.append(times)
    means, totals = np.exp(np.nanmean(np.log(all_errors), axis=0)), np.sum(all_times, axis=0)
    times = [f"{duration(total)}, {total / totals[1]:.2f} of CatBoost's" for total in totals]
    run.line("Geometric mean; sum", "", *(f"{mean:.3f}" for mean in means), *times)
    for name, summary in ("Median", np.nanmedian), ("Worst", np.nanmax):
        run.line(
            name, "", *(f"{own:.3f}" for own in summary(all_errors, axis=0)), *[""] * len(times)
        )
    print()


def main(run: Run) -> None:
    print("Test RMSE as a multiple of CatBoost's.\n")
    with ours() as side, tempfile.TemporaryDirectory() as folder:
        for title, tables in groups(run.wants):
            _report(run, side, title, tables, Path(folder))
