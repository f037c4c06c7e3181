"""Growing a blueprint with more rows, so that an update equals a fit on them all."""
