"""Least squares with absorbed effects, and errors that allow for clusters."""
