"""Linear members, many at a time. Each equals what its method gives for its rows alone."""
