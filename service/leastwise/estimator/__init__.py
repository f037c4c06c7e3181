"""A scikit-learn estimator that fits and predicts in the caller's own process."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("leastwise.Regressor needs scikit-learn: pip install scikit-learn") from error

from leastwise.estimator.regressor import Regressor

__all__ = ["Regressor"]
