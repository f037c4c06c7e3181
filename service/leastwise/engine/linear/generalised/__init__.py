"""Lines under another loss than the squared error, with an offset, or with signs to keep."""
