"""Least-squares problems: their rank, spectrum and refinement."""
