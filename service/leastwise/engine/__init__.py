"""Arrays in, arrays out: the mathematics, with no knowledge of HTTP, files or tables."""
