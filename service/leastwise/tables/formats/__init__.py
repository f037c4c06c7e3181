"""One file or folder for each format, from bytes to a table."""
