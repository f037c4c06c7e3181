"""From polars' columns to text."""

import numpy as np
import polars as pl

from leastwise.core.work import checkpoint
from leastwise.tables.block import Text


def to_text(series: pl.Series) -> Text:
    checkpoint()
    if len(series) < 1000:  # polars takes longer than this to get going
        return Text.of(series.to_list())
    categories = pl.Categories.random()  # of its own, and freed with the series
    coded = series.cast(pl.Categorical(categories))
    codes = coded.to_physical().to_numpy()
    if series.has_nulls():
        codes = np.where(np.isnan(codes), -1, codes)
    return Text(categories.to_series().to_list(), codes.astype(np.int32))
