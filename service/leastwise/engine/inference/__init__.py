"""Standard errors, tests and intervals, all read from one `Covariance` of the coefficients."""

from leastwise.engine.inference.table import Inference, Numbers
from leastwise.engine.inference.whitening import cooks_distance, without_each_row

__all__ = ["Inference", "Numbers", "cooks_distance", "without_each_row"]
