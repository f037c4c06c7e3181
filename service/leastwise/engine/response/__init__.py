"""The scale on which the target is fitted, and the way back to its own units."""
