"""Kernel ridge regression under a learned distance, and its blend with the additive model."""
