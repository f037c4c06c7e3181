"""Forecasts of dated rows: their layout in series, and a filter that continues each one."""
