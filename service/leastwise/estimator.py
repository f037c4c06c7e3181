"""A scikit-learn estimator that fits and predicts in the caller's own process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from threadpoolctl import ThreadpoolController

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils import Tags
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError("leastwise.Regressor needs scikit-learn: pip install scikit-learn") from error

from leastwise.answers import frames
from leastwise.core.errors import LeastwiseError, Note
from leastwise.core.work import Budget, Limits, Work
from leastwise.features.options import Roles, RowOptions
from leastwise.models import predict
from leastwise.models.fitting import fit
from leastwise.models.options.sent import SentOptions
from leastwise.models.report import Report
from leastwise.models.spec import FitSpec
from leastwise.models.stored import document
from leastwise.tables.formats.columnar.arrow import from_arrow
from leastwise.tables.names import unused
from leastwise.tables.options import ReadOptions
from leastwise.tables.table import Table, from_matrix

_budget = cache(lambda: Budget(Limits()))
_blas = cache(ThreadpoolController)


@contextmanager
def _as_one_request() -> Iterator[None]:
    """With the service's limits, and with the kind of error that scikit-learn's tools expect."""
    try:
        with Work(_budget()):
            yield
    except LeastwiseError as error:
        raise ValueError(error.detail.replace(" /docs lists the options.", "")) from None


def _table(frame: pl.DataFrame, options: ReadOptions) -> Table:
    return from_arrow(frame.to_arrow(), options)


def _plain(value: Any) -> Any:
    """As JSON would have it: a grid search hands over numpy's numbers, and tuples."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return [_plain(item) for item in value] if isinstance(value, tuple | list | range) else value


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Takes the options of `POST /v1/models` as keywords, with `lambda_` for `lambda`.

    After `fit`, `report_` is the service's report, and `notes_` what was decided for you.
    """

    # Lets scikit-learn's metadata routing hand these to `fit`, whose signature does not name them.
    __metadata_request__fit: ClassVar = {"sample_weight": None, "groups": None}

    def __init__(self, method: str = "auto", **options: Any) -> None:
        self.method = method
        # Not as attributes: one called `transform` would make this a transformer to scikit-learn.
        self._options = options

    def __setattr__(self, name: str, value: Any) -> None:
        """`regressor.degree = 2` sets the option, as it does on any other estimator."""
        is_state = name.startswith("_") or (name.endswith("_") and name != "lambda_")
        if is_state or name == "method" or hasattr(type(self), name):
            super().__setattr__(name, value)
        else:
            self.set_params(**{name: value})

    def __getattr__(self, name: str) -> Any:
        if name != "transform" and name in vars(self).get("_options", ()):
            return self._options[name]
        return object.__getattribute__(self, name)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"method": self.method} | self._options

    def set_params(self, **options: Any) -> Self:
        """`fit` checks the names and the values, since which are allowed depends on the method."""
        self.method = options.pop("method", self.method)
        self._options = self._options | options
        return self

    def fit(self, X: Any, y: Any = None, **per_row: Any) -> Self:
        """`y` may be left out where `target` or `formula` names a column of `X`.

        `per_row` takes `groups`, and `weights` or `sample_weight`. A weight is a row's precision
        and not a count of its copies, so the signature does not promise scikit-learn's meaning.
        """
        chosen = self.get_params() | per_row
        options = {k.removesuffix("_"): _plain(v) for k, v in chosen.items() if v is not None}
        for name, values in per_row.items():
            frames.require_same_rows(X, values, name)
            if values is not None and not isinstance(values, str):
                options[name] = np.asarray(values).tolist()
        if "sample_weight" in options:
            options["weights"] = options.pop("sample_weight")
        rows = self._training_rows(X, y, options)
        # BLAS threads would fight those that the fit starts itself.
        with _as_one_request(), _blas().limit(limits=1, user_api="blas"):
            spec = FitSpec.of(SentOptions(options | {"predictions": False}))
            model = fit(rows if isinstance(rows, Table) else _table(rows, spec.table), spec)[0]
            # A local model holds its rows, which are still the caller's own array.
            self._model = document.load(document.dump(model)) if model.method.is_local else model
        return self

    def _training_rows(self, X: Any, y: Any, options: dict[str, Any]) -> pl.DataFrame | Table:
        """Also names the target in `options`."""
        if y is None and not (hasattr(X, "columns") and options.keys() & {"target", "formula"}):
            raise ValueError("Regressor requires y to be passed, but the target y is None.")
        rows = self._checked(X, reset=True)
        if y is None:
            return rows  # type: ignore[return-value]
        frames.require_same_rows(X, y, "y")
        own_name = getattr(y, "name", None)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=float, input_name="y"), warn=True)
        if len(y) != len(rows):
            raise ValueError(f"X has {len(rows):,} rows and y has {len(y):,}.")
        if isinstance(rows, np.ndarray):
            return from_matrix(rows, y, None)
        name = own_name if isinstance(own_name, str) else unused("y", set(rows.columns))
        name = options.setdefault("target", name)
        if name in rows.columns:
            raise ValueError(f"X holds the target {name!r}. Drop it from X, or leave y out.")
        return rows.with_columns(pl.Series(name, y))

    def _checked(self, X: Any, *, reset: bool) -> pl.DataFrame | np.ndarray:
        """A matrix of finite numbers as it is, and anything else as named columns."""
        if hasattr(X, "columns"):
            frame = frames.to_polars(X)
            if reset:
                validate_data(self, X, skip_check_array=True)
                self._columns = frame.columns
            elif not hasattr(self, "feature_names_in_"):
                validate_data(self, X, skip_check_array=True, reset=False)
                frame.columns = self._columns
            return frame
        array = validate_data(
            self,
            X,
            reset=reset,
            dtype=float if reset and _is_numeric(X) else None,
            ensure_all_finite=False,
            ensure_min_samples=2 if reset else 1,
        )
        if reset:
            self._columns = [f"x{column}" for column in range(array.shape[1])]
        if _is_numeric(array):
            array = np.asarray(array, float)
            by_position = reset or self._model.report.features == self._columns
            if by_position and np.isfinite(array).all():
                return array
            return pl.from_numpy(array, self._columns, orient="row")
        return pl.DataFrame(
            [_texts(name, cells) for name, cells in zip(self._columns, array.T, strict=True)]
        )

    def predict(self, X: Any) -> np.ndarray:
        """A frame's columns are matched by name, and others may stand beside them."""
        return np.asarray(self._answer(X, {})["predictions"])

    def predict_frame(self, X: Any, **options: Any) -> Any:
        """A data frame of predictions, with options such as `interval=0.9` and `explain=True`."""
        return frames.as_frame(frames.prediction_columns(self._answer(X, options)), True, X)

    def _answer(self, X: Any, options: dict[str, Any]) -> dict[str, Any]:
        check_is_fitted(self)
        rows = self._checked(X, reset=False)
        with _as_one_request():
            if not options and (found := predict.bare_matrix(self._model, rows)) is not None:
                return found
            sent = SentOptions({name: _plain(value) for name, value in options.items()})
            reading, output = sent.take(RowOptions), sent.take(predict.PredictOptions)
            sent.finish()
            is_matrix = isinstance(rows, np.ndarray)
            table = from_matrix(rows, None, None) if is_matrix else _table(rows, reading)  # type: ignore[arg-type]
            return predict.predict(self._model, table, reading, Roles(), output)

    def export(self) -> bytes:
        """The model as a document for `Client.import_model`."""
        check_is_fitted(self)
        return document.dump(self._model)

    @property
    def report_(self) -> Report:
        check_is_fitted(self)
        return self._model.report

    @property
    def notes_(self) -> list[Note]:
        return self.report_.notes

    @property
    def coef_(self) -> np.ndarray:
        """One for each of `report_.terms`."""
        if self.report_.coefficients is None:
            raise AttributeError(f"This {self.report_.method} model has no coefficients.")
        return np.array(self.report_.coefficients)

    @property
    def intercept_(self) -> float:
        if self.report_.intercept is None:
            raise AttributeError(f"This {self.report_.method} model has no intercept.")
        return self.report_.intercept

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the stored format, which later versions read."""
        state = dict(super().__getstate__())
        return state | ({"_model": self.export()} if "_model" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        loaded = {"_model": document.load(state["_model"])} if "_model" in state else {}
        super().__setstate__(state | loaded)


def _is_numeric(X: Any) -> bool:
    return hasattr(X, "dtype") and X.dtype.kind in "fiub"


def _texts(name: str, cells: np.ndarray) -> pl.Series:
    """A column of mixed objects, read as a file's would be."""
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)
