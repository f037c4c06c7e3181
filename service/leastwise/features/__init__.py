"""Columns to terms: choosing them, learning them, and replaying them at prediction."""
