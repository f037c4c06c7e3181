"""One model for each level of a column."""
