"""Bytes to columns, and the learned encoding from columns to terms."""

from leastwise.tables.encoded import Batch, Encoded
from leastwise.tables.encoding import Encoding
from leastwise.tables.files import read_file, read_parquet_files
from leastwise.tables.learning import learn
from leastwise.tables.options import ReadOptions, Roles, TableOptions
from leastwise.tables.records import from_columns, from_records
from leastwise.tables.table import Table, from_matrix
from leastwise.tables.terms import Feature

__all__ = [
    "Batch",
    "Encoded",
    "Encoding",
    "Feature",
    "ReadOptions",
    "Roles",
    "Table",
    "TableOptions",
    "from_columns",
    "from_matrix",
    "from_records",
    "learn",
    "read_file",
    "read_parquet_files",
]
