"""Judging fits on held-out rows: folds, tuning, comparison, bias and variance."""
