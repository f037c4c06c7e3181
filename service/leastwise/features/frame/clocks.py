"""Times with and without a zone, which must not be mixed, and the local clock that they show."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from leastwise.core.errors import InvalidData, quoted
from leastwise.engine.arrays import Floats

# For each column with times of day, the offsets from UTC in days that its cells had. It is empty
# where they named no zone.
Clocks = Mapping[str, Sequence[float]]


def merged_clocks(known: Clocks, zones: Collection[tuple[str, float | None]]) -> Clocks:
    """Add columns' offsets to the known ones. None stands for a time without a zone."""
    if not zones:
        return known
    offsets: dict[str, set[float | None]] = {name: {*own} or {None} for name, own in known.items()}
    for name, offset in zones:
        offsets.setdefault(name, set()).add(offset)
    for name, own in offsets.items():
        if None in own and len(own) > 1:
            raise _mixed(name, known.get(name))
    return {name: sorted(o for o in own if o is not None) for name, own in sorted(offsets.items())}


def _mixed(name: str, trained: Sequence[float] | None) -> InvalidData:
    if trained is None:
        fault = "has times with a zone and times without one. Give all of them a zone, or none"
    elif trained:
        fault = "has times without a zone, and the model's had one. Add it, as in 12:00:00+01:00"
    else:
        fault = "has times with a zone, and the model's had none. Send local times without it"
    return InvalidData(f"{quoted(name)} {fault}.", columns=[name])


def local_offsets(name: str, offsets: Floats, trained: Sequence[float]) -> Floats:
    """Give the offsets that put new times on the training rows' clock. NaN stands for no zone.

    A time keeps the clock that it shows, but UTC says nothing of the place.
    """
    if list(trained) == [0]:
        return np.zeros(len(offsets))
    if trained and 0 not in trained and (universal := offsets == 0).any():
        if len(trained) > 1:
            raise InvalidData(
                f"{quoted(name)} has times in UTC, and the model follows the local clocks of "
                "several offsets. Send each time with its local offset, as in 12:00:00+01:00.",
                columns=[name],
            )
        offsets = np.where(universal, trained[0], offsets)
    return np.nan_to_num(offsets)
