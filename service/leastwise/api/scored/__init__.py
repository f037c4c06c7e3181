"""The answer for each row of a table, as JSON, CSV or Parquet, in memory that does not grow.

An answer is finished on disk before its first byte is sent. An error in the last row is therefore
an error answer like any other, and a transfer that breaks off falls short of its Content-Length.
"""
