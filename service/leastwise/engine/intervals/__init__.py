"""Prediction intervals, calibrated on held-out rows in the same way for every method."""
