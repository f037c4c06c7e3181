"""python -m benchmarks [SUITE ...] [--only TEXT] [--seed N]"""

import argparse
import importlib
import os
import secrets
import shutil

for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # before numpy loads, here or in a peer
    os.environ.pop(name, None)

SUITES = (
    "accuracy",
    "tables",
    "counts",
    "intervals",
    "forecasts",
    "goals",
    "engine",
    "panels",
    "families",
    "service",
    "survey",
    "scoring",
    "scale",
)
NEEDS = {"accuracy": "Rscript", "engine": "Rscript", "service": "wrk"}

if __name__ == "__main__":  # Dask's workers import this file too
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--only", default="", help="a regular expression for the names of cases")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    arguments = parser.parse_args()

    print(f"Seed {arguments.seed}")
    run = importlib.import_module("benchmarks.harness").Run(arguments.seed, arguments.only)
    needed = {NEEDS[suite] for suite in arguments.suites or SUITES if suite in NEEDS}
    if missing := sorted(program for program in needed if not shutil.which(program)):
        parser.exit(1, f"Install {' and '.join(missing)} first; see docs/performance.md.\n")
    for suite in arguments.suites or SUITES:
        print(f"\n## {suite}\n")
        importlib.import_module(f"benchmarks.{suite}").main(run)
    raise SystemExit(f"Answers differ: {run.disagreements}" if run.disagreements else 0)
