"""A raw table as the matrix that the peers need."""

import numpy as np
import pandas as pd


def features(frame, most_levels=254):
    """Categories as codes, with the rarest pooled; dates as a day count and their cycles."""
    columns, categories = [], []
    for _, column in frame.items():
        if pd.api.types.is_numeric_dtype(column):
            columns.append(column.astype(float))
        elif column.dropna().astype(str).str.match(r"\d{4}-\d\d-\d\d").all():
            date = pd.to_datetime(column, utc=True, format="mixed")
            days = (date - date.min()) / pd.Timedelta(days=1)
            columns += [days, date.dt.day_of_year, date.dt.day_of_week, date.dt.hour]
        else:
            categories.append(len(columns))
            ranks = column.value_counts().rank(method="first", ascending=False) - 1
            columns.append(column.map(ranks).clip(upper=most_levels - 1))
    return np.column_stack(columns).astype(float), categories
