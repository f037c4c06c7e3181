"""Locally weighted regression (Cleveland and Devlin 1988) with a Gaussian kernel."""

from leastwise.engine.local.regression import LocalFits, LocalRegression

__all__ = ["LocalFits", "LocalRegression"]
