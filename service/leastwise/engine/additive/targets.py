"""What a model is fitted to: the target under each transform that may be chosen."""

from dataclasses import dataclass

import numpy as np

from leastwise.engine.arrays import Floats
from leastwise.engine.data.rows import Rows
from leastwise.engine.response.links import (
    Link,
)


@dataclass(frozen=True)
class Targets:
    """Each is centred and scaled, and weights are in units of an average row's."""

    links: list[Link]
    centres: Floats
    scales: Floats
    weight_unit: float

    @classmethod
    def learn(cls, links: list[Link], rows: Rows) -> "Targets":
        z = np.array([link.forward(rows.y) for link in links])
        # About the first value, a constant target is centred exactly.
        centres = z[:, 0] + np.average(z - z[:, :1], axis=1, weights=rows.w)
        scales = np.abs(z - centres[:, None]).max(axis=1)
        return cls(links, centres, np.where(scales > 0, scales, 1.0), float(rows.w.mean()))

    def of(self, rows: Rows) -> Floats:
        """Targets × rows."""
        z = np.array([link.forward(rows.y) for link in self.links])
        return (z - self.centres[:, None]) / self.scales[:, None]

    def weights(self, rows: Rows) -> Floats:
        return rows.w / self.weight_unit

    def unscaled(self, values: Floats) -> Floats:
        return values * self.scales[:, None] + self.centres[:, None]
