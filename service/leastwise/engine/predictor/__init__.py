"""Fitted functions as small trees, which predict, explain and export every kind of model."""
