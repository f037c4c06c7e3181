"""Two-stage least squares, for terms that may be correlated with the errors."""
