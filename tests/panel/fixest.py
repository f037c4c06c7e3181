"""The answers of fixest and pyfixest, and the way to read ours for comparison."""

import json
from pathlib import Path

REFERENCES = json.loads(Path(__file__).with_name("references.json").read_text())
USUAL = {"target": "y", "features": ["a", "b"]}


def slopes(model, name):
    inference = model["inference"]
    return [inference[name][inference["terms"].index(term)] for term in "ab"]
