"""Moved."""

from leastwise.tables.formats.json.body import parse_object as parse_object
