"""Each quick way of parsing delimited text agrees with the general one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leastwise.core.errors import LeastwiseError
from leastwise.tables.detect import read_file
from leastwise.tables.options import ReadOptions

ODD = [
    "",
    " 7",
    "07",
    "+1",
    ".5",
    "1e999",
    "1,5",
    "NA",
    "[1]",
    "1],[2",
    "true",
    '"a\nb"',
    "\n",
    "\r",
]
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**65), 2**65)


def outcome(text):
    try:
        (block,) = read_file(text.encode(), ReadOptions(header=True)).blocks
    except LeastwiseError as error:
        return error.detail
    texts = {c: [own.at(row) for row in range(len(block))] for c, own in block.texts.items()}
    return np.where(np.isnan(block.numbers), None, block.numbers).tolist(), texts


@pytest.mark.parametrize(("setting", "size"), [("_FEW_LINES", 10**6), ("_LARGE_BYTES", 200)])
@settings(max_examples=80)
@given(st.lists(NUMBERS, min_size=9, max_size=9), st.sampled_from(",;\t "), st.randoms())
def test_plain_and_batched_readings(monkeypatch, setting, size, numbers, delimiter, random):
    cells = [*map(repr, numbers)] * 20
    if random.random() < 0.7:
        cells[random.choice([1, 2, -1, -2])] = random.choice(ODD)
    rows = [delimiter.join(cells[at : at + 3]) for at in range(0, len(cells), 3)]
    text = "\n".join([delimiter.join("aby"), *rows]) + random.choice(["", "\n", "\r\n\n"])
    with monkeypatch.context() as patch:
        patch.setattr("leastwise.tables.formats.delimited.parsing._FEW_LINES", 0)
        general = outcome(text)
        patch.setattr(f"leastwise.tables.formats.delimited.parsing.{setting}", size)
        assert outcome(text) == general
