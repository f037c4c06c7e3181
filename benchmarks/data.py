"""Seeded tables of six-decimal numbers, and the bodies that carry them."""

import io
from dataclasses import dataclass

import numpy as np
import orjson
import polars as pl

from leastwise.engine.arrays import Floats


@dataclass(frozen=True)
class Body:
    content: bytes = b""
    media_type: str = "application/json"


@dataclass(frozen=True)
class Table:
    x: Floats
    y: Floats
    untidy: bool = False  # in a file: with two categories, and 1% of one column missing

    @classmethod
    def linear(cls, seed: int, rows: int, width: int, *, untidy: bool = False) -> "Table":
        """Correlated features, of which up to 10 matter."""
        rng = np.random.default_rng([seed, rows, width])
        x = (rng.normal(size=(rows, width)) + 0.5 * rng.normal(size=(rows, 1))).round(6)
        effects = rng.uniform(0.5, 2, min(10, width)) * rng.choice([-1, 1], min(10, width))
        return cls(x, (3 + x[:, : len(effects)] @ effects + rng.normal(size=rows)).round(6), untidy)

    @classmethod
    def curved(cls, seed: int, rows: int, width: int) -> "Table":
        """A sum of waves, one for each feature."""
        rng = np.random.default_rng([seed, rows, width])
        x = rng.uniform(-1, 1, (rows, width)).round(6)
        waves = np.sin(x * rng.uniform(1, 5, width) + rng.uniform(0, 6, width))
        return cls(x, (waves.sum(axis=1) + rng.normal(size=rows)).round(6))

    def frame(self) -> pl.DataFrame:
        frame = pl.DataFrame(self.x, [f"x{j}" for j in range(self.x.shape[1])], orient="row")
        if self.untidy:
            rng, rows = np.random.default_rng(len(self.y)), len(self.y)
            frame = frame.with_columns(
                x0=pl.when(pl.Series(rng.random(rows) > 0.01)).then("x0"),
                city=rng.choice(["Bergen", "Oslo", "Tromsø", "Bodø", "Molde"], rows),
                kind=rng.choice(["flat", "house", "cabin"], rows),
            )
        return frame.with_columns(y=self.y)

    def body(self, form: str = "JSON") -> Body:
        if form == "JSON":
            return json_body(x=self.x, y=self.y)
        if form == "records":
            return json_body(target="y", data=self.frame().to_dicts())
        file = io.BytesIO()
        self.frame().write_csv(file) if form == "CSV" else self.frame().write_parquet(
            file, compression="snappy"
        )
        return Body(
            file.getvalue(), "text/csv" if form == "CSV" else "application/vnd.apache.parquet"
        )


def json_body(**content: object) -> Body:
    return Body(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY))
