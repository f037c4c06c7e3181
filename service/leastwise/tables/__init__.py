"""Bytes to named columns."""
