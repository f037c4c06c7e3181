"""Leastwise: a trustworthy regression model from a table in one call."""
