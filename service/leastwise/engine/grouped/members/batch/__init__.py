"""Fitting many linear members at once, each exactly as its method would fit it alone."""
