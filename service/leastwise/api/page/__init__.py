"""The page at /: HTML from the server, and a little script."""
