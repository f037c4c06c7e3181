"""JSON: a request's body, and JSON Lines.

The standard parser says what a text means, and what is wrong with it. Long arrays are read for it
a piece at a time by quicker parsers, which give a piece back whenever they might differ from it.
"""
