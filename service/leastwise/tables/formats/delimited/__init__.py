"""Delimited text: its charset, its dialect, and its rows."""
