"""The choice of a method's tunable and transform, along a grid of values."""
