"""What the text of one cell means: a number, a date or a missing value."""
