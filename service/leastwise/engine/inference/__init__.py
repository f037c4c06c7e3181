"""Standard errors, tests and intervals, all read from one `Covariance` of the coefficients."""
