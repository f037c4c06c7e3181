"""A model's own covariance, and the confidence intervals for a mean that follow from it."""

import numpy as np

from leastwise.core.errors import InvalidRequest
from leastwise.engine.arrays import Floats
from leastwise.engine.facets import Columns, Estimates
from leastwise.engine.inference.covariance import t_quantile
from leastwise.engine.method import Fit, facet_of
from leastwise.engine.tuning.wrapped import WrappedFit
from leastwise.models.model import Model


def estimates_of(model: Model, purpose: str) -> Estimates:
    """Give the fit with the covariance that its report was made with, or refuse `purpose`."""
    found, inference = model.fit.facet(Estimates), model.report.inference
    if found is None or inference is None:
        raise InvalidRequest(
            f"{purpose} needs standard errors, which this model does not have. Fit one with "
            "method=ols, and without `by`."
        )
    covariance = found.covariance
    if inference.df_residual < 1 and not covariance.is_known:
        raise InvalidRequest(f"{purpose} needs more rows than coefficients. Fit on more rows.")
    asked = "cluster" if inference.clusters else model.method.params.get("covariance")
    if covariance.kind != asked or not covariance.is_known:
        raise InvalidRequest(
            f"{purpose} needs the model's {asked} covariance, which an update or an earlier "
            "version did not keep. Fit it again on all the rows."
        )
    return found


def mean_bounds(fit: Fit, level: float, x: Floats) -> Columns:
    """Compute the confidence interval of each row's mean."""
    estimates = facet_of(fit, Estimates)
    margin = t_quantile(estimates.covariance.df, level) * np.sqrt(estimates.variance_of_mean(x))
    return {"lower": moved(fit, x, -margin), "upper": moved(fit, x, margin)}


def moved(fit: Fit, x: Floats, shift: Floats) -> Floats:
    """Predict with each sum shifted on the scale of the coefficients, before any limit holds."""
    if isinstance(fit, WrappedFit):
        return fit.function(moved(fit.inner, x, shift))
    link = fit.form.sum_link
    return link.inverse(link.forward(fit.predict(x)) + shift)
