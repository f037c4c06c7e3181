"""Every method, feature, route and interface, against the same work on other libraries.

Growth is Leastwise's time at the size shown, over its time on a tenth of the rows (or, for wide
tables, of the columns).
"""

import tempfile

from benchmarks.harness import Run, Side, alternated, duration, ours, plain, ratio_with_range, timed
from benchmarks.survey import basics, features
from benchmarks.survey.case import SMALL, Case


def _measure(run: Run, name: str, case: Case, side: Side, other: Side) -> None:
    rows, width = case.shape
    tenth = (rows, width // 10) if width > rows else (rows // 10, width)
    table = case.table(run.seed, *case.shape)
    side.disconnect()
    calls = case.prepare(side, table, False), case.prepare(other, table, True)
    own, peer = alternated(calls, (side, other), budget=0.3)
    growth = difference = ""
    if max(case.shape) > max(SMALL) and case.has_server:
        before = timed(case.prepare(side, case.table(run.seed, *tenth), False), budget=0.05)
        growth = f"{own.seconds / before.seconds:.1f}×"
    if case.tolerance:
        found, wanted = case.numbers(own.answer), case.numbers(peer.answer)
        difference = run.check(name, found, wanted, case.tolerance)
    run.line(
        name,
        duration(own.seconds),
        duration(peer.seconds),
        ratio_with_range(own.runs, peer.runs),
        growth,
        f"{own.peak:.0f} / {peer.peak:.0f}" if case.has_server else "",
        difference,
    )


def main(run: Run) -> None:
    run.header("Work", "Leastwise", "Plain", "Ratio", "Growth", "Peak MB", "Difference")
    with ours() as side, plain() as other, tempfile.TemporaryDirectory() as folder:
        for case in (*basics.cases(folder), *features.cases(folder)):
            if run.wants(name := "{}, {:,} × {:,}".format(case.name, *case.shape)):
                _measure(run, name, case, side, other)
