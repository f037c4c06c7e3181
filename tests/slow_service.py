"""`leastwise`, where a fit whose target is named "N seconds" first sleeps for so long.

Leases are short too, so that tests of long jobs and of crashes take seconds and no processor.
"""

import time

from leastwise.api.routes import models
from leastwise.cli import app
from leastwise.core.progress import stage, steps
from leastwise.core.work import checkpoint
from leastwise.models.fit import fit
from leastwise.registry import jobs


def slow_fit(table, spec):
    number, _, unit = (spec.table.target or "").partition(" ")
    with stage("Sleeping", 0.9):
        for _ in steps(range(int(float(number) * 20) if unit == "seconds" else 0)):
            checkpoint()
            time.sleep(0.05)
    return fit(table, spec)


if __name__ == "__main__":
    models.fit, jobs.LEASE_SECONDS = slow_fit, 4
    app(prog_name="leastwise")
