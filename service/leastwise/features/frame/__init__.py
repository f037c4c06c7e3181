"""The model frame: the columns of a table that a model uses, read and checked."""
