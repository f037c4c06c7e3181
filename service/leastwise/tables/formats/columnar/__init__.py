"""Parquet and Arrow, whose columns have types. pyarrow decodes both."""
