"""The server process: its workers, its key and its HTTP connections."""
