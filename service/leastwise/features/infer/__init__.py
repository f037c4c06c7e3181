"""The rules that tell what a column is, and which columns and rows to use."""
