"""What only some fits can do. A caller asks `Fit.facet` for these, never for a kind of fit."""

from abc import ABC, abstractmethod

from leastwise.core.errors import LeastwiseError
from leastwise.engine.arrays import Floats, Mask
from leastwise.engine.data.rows import Rows
from leastwise.engine.forecast.history import History
from leastwise.engine.forecast.tables import Backtest
from leastwise.engine.inference.covariance import Covariance
from leastwise.engine.linalg.lines import LinearFits
from leastwise.engine.metrics import Residuals
from leastwise.engine.shown import Shown

# Arrays with one entry for each row, by their name in the answer.
Columns = dict[str, Floats]


class Coefficients(ABC):
    """A fit with one set of coefficients, which are on the scale of its link."""

    @property
    @abstractmethod
    def line(self) -> LinearFits: ...

    def feature_spreads(self) -> dict[str, float]:
        """Compute the standard deviation of each feature's part in the line, if it is known."""
        return {}


class Estimates(Coefficients):
    """A fit whose coefficients have a covariance, and so tests and confidence intervals."""

    @property
    @abstractmethod
    def covariance(self) -> Covariance: ...

    def variance_of_mean(self, x: Floats) -> Floats:
        """Compute the variance of each row's sum, on the scale of the coefficients."""
        return self.covariance.of_means(x[:, : len(self.covariance.origin)])


class ExactInference(ABC):
    """A least-squares fit, which has the classical results for equal normal errors."""

    @abstractmethod
    def diagnostics(self, rows: Rows) -> Columns:
        """Compute each row's residual, leverage and Cook's distance."""

    @abstractmethod
    def exact_interval(self, x: Floats, weights: Floats | float, level: float) -> Columns:
        """Compute `lower` and `upper` from Student's t."""

    @abstractmethod
    def require_exact_interval(self) -> None:
        """Refuse a fit that has no degrees of freedom left for one."""


class KnownResiduals(ABC):
    """A fit that knows its training residuals, in the target's own units, without the rows."""

    @abstractmethod
    def residuals(self) -> Residuals: ...


class Limited(ABC):
    """A fit whose predictions may stop at a floor or a ceiling."""

    @abstractmethod
    def is_held(self, x: Floats, predictions: Floats) -> Mask | None:
        """Mark the rows whose predictions stop there. None stands for no row."""


class LocalLines(ABC):
    """A fit that solves for a line around each row, so that its predictions are costly."""

    @property
    def kept_rows(self) -> Rows | None:
        """The training rows, if it holds them in one piece."""
        return None

    @abstractmethod
    def local_coefficients(self, x: Floats) -> Columns:
        """Compute `predictions` together with each row's own line."""

    @abstractmethod
    def predict_held_out(self, x: Floats) -> Floats:
        """Predict to score a fold: with fewer digits, and a guess where no line is determined."""

    @abstractmethod
    def failure(self, message: str) -> LeastwiseError:
        """Make the error for the rows that `message` lists, whose lines are not determined."""


class Curves(ABC):
    """A fit that is a sum of parts which can be drawn."""

    @abstractmethod
    def shown(self) -> Shown: ...


class Forecasts(ABC):
    """A fit that continues each of its series past the last date, and has tested that."""

    @property
    @abstractmethod
    def history(self) -> History:
        """Its series; with members, those of the first."""

    @property
    @abstractmethod
    def backtest(self) -> Backtest: ...

    @abstractmethod
    def forecast_bounds(self, x: Floats, predictions: Floats, level: float) -> Columns:
        """Compute `lower` and `upper`, which are NaN for a row that is no forecast."""


class Keyed(ABC):
    """A fit whose rows end in the codes of keys."""

    @property
    @abstractmethod
    def key_role(self) -> str:
        """The option that named the keys: `by` or `absorb`."""

    def noise_scale(self, x: Floats) -> Floats | float:
        """Give the relative size of the noise at each row, where it differs by level."""
        return 1.0
