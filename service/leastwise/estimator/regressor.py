"""The estimator: scikit-learn's arrays, frames and keywords as a table and a spec."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from leastwise.answers import frames
from leastwise.answers.schemas import DisplayedReport
from leastwise.core.errors import LeastwiseError, Note
from leastwise.core.work import Budget, Limits, Work
from leastwise.engine.facets import LocalLines
from leastwise.estimator import columns, inputs
from leastwise.estimator.inputs import InputRows
from leastwise.features.options import Roles, RowOptions
from leastwise.models import predict
from leastwise.models.fit import fit
from leastwise.models.model import Model
from leastwise.models.options.sent import SentOptions
from leastwise.models.spec import FitSpec
from leastwise.models.stored import document
from leastwise.tables.names import column_names

_ROWS_FOR_SLOPES = 2_000

_budget = cache(lambda: Budget(Limits()))
_blas = cache(lambda: ThreadpoolController().select(user_api="blas"))


@contextmanager
def _as_one_request() -> Iterator[None]:
    """Work within the service's limits, and raise what scikit-learn's tools expect."""
    try:
        with Work(_budget()):
            yield
    except LeastwiseError as error:
        raise ValueError(error.detail.replace(" /docs lists the options.", "")) from None


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A regressor with the options of `POST /v1/models` as keywords, and `lambda_` for `lambda`.

    After `fit`, `report_` is the service's report, and `notes_` what was decided for you.
    """

    # Lets metadata routing hand these to `fit`, whose signature does not name them. Groups are
    # usually meant for a splitter alone, so they come only on request.
    __metadata_request__fit: ClassVar = {"sample_weight": None, "groups": False}

    _model: Model
    _columns: list[str]  # of X
    _came_as_frame = False
    _slope_units: dict[str, float] | None = None

    def __init__(self, method: str = "auto", **options: Any) -> None:
        self.method = method
        # Not as attributes: one called `transform` would make this a transformer to scikit-learn.
        self._options = options

    def __setattr__(self, name: str, value: Any) -> None:
        """Let `regressor.degree = 2` set the option, as it does on any other estimator."""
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
        """Set options. `fit` checks them, since which are allowed depends on the method."""
        self.method = options.pop("method", self.method)
        self._options = self._options | options
        return self

    def fit(self, X: Any, y: Any = None, **per_row: Any) -> Self:
        """Fit a model. `y` may be left out where `target` or `formula` names a column of `X`.

        `per_row` takes `groups`, and `weights` or `sample_weight`. A weight is a row's precision
        and not a count of its copies, so the signature does not promise scikit-learn's meaning.
        """
        options = {
            name.removesuffix("_"): inputs.as_json(value)
            for name, value in self.get_params().items()
            if value is not None
        }
        for name, values in per_row.items():
            if values is not None:
                inputs.warn_if_reordered(X, values, name)
                option = "weights" if name == "sample_weight" else name
                options[option] = inputs.per_row_option(values)
        if y is None and not (hasattr(X, "columns") and options.keys() & {"target", "formula"}):
            raise ValueError("Regressor requires y to be passed, but the target y is None.")
        inputs.warn_if_reordered(X, y, "y")
        rows = self._training_rows(X, options)
        targets = None if y is None else inputs.checked_targets(y, len(rows))
        if targets is not None and isinstance(rows, pa.Table):
            rows = rows.append_column(inputs.target_name(rows, y, options), pa.array(targets))
        with _as_one_request(), _blas().limit(limits=1):  # its threads would fight the fit's own
            spec = FitSpec.of(SentOptions(options | {"predictions": False}))
            model = fit(inputs.as_table(rows, spec.table, targets), spec)[0]
            # A local model holds its rows, which are still the caller's own array.
            is_local = model.fit.facet(LocalLines)
            self._model = document.load(document.dump(model)) if is_local else model
        self._slope_units = self._measure_slope_units(rows)
        return self

    def _training_rows(self, X: Any, options: dict[str, Any]) -> InputRows:
        """Read `X`, and record its columns as scikit-learn's estimators do."""
        self._came_as_frame = hasattr(X, "columns")
        self.__dict__.pop("feature_names_in_", None)
        if self._came_as_frame:
            labels = list(getattr(X, "column_names", None) or X.columns)
            self._columns, self.n_features_in_ = list(map(str, labels)), len(labels)
            if all(isinstance(label, str) for label in labels):
                self.feature_names_in_ = np.array(labels, object)
            return frames.to_arrow(X, frames.named_in(options))
        if not inputs.is_float_array(X, 2, least=2):
            dtype = float if inputs.is_numeric(X) else None
            rules = {"ensure_all_finite": False, "ensure_min_samples": 2}
            X = check_array(X, dtype=dtype, estimator=self, input_name="X", **rules)
        self.n_features_in_ = X.shape[1]
        self._columns = [f"x{column}" for column in range(X.shape[1])]
        return inputs.array_rows(X, self._columns, as_matrix=True)

    def _new_rows(self, X: Any) -> InputRows:
        """Read rows to predict. As a matrix, they are exactly the model's features."""
        blueprint, has_names = self._fitted.blueprint, hasattr(self, "feature_names_in_")
        features = blueprint.features
        is_plain = has_names and blueprint.view.is_plain and hasattr(X, "iloc")
        if (
            is_plain
            and X.columns.tolist() == features
            and inputs.is_float_array(x := X.to_numpy(), 2)
        ):
            return inputs.array_rows(x, features, as_matrix=True)  # far quicker than through Arrow
        if hasattr(X, "columns"):
            if has_names or self._came_as_frame:
                return frames.to_arrow(X, features)
            validate_data(self, X, skip_check_array=True, reset=False)
            by_position = frames.to_arrow(X).select(range(len(self._columns)))
            return by_position.rename_columns(self._columns)
        if has_names or not inputs.is_float_array(X, 2) or X.shape[1] != self.n_features_in_:
            X = validate_data(self, X, reset=False, dtype=None, ensure_all_finite=False)
        return inputs.array_rows(X, self._columns, as_matrix=features == self._columns)

    def _measure_slope_units(self, rows: InputRows) -> dict[str, float]:
        """Measure, for `coef_`, the unit of each column of numbers that has no one coefficient."""
        model = self._model
        if model.report.coefficients is None or model.blueprint.view.is_plain:
            return {}
        sole = columns.sole_terms(model)
        numbers = {one.name for one in model.blueprint.columns if one.kind == "number"}
        if not (curved := numbers - sole.keys()):
            return {}
        sample = np.arange(0, len(rows), 1 + len(rows) // _ROWS_FOR_SLOPES)
        if isinstance(rows, np.ndarray):  # whose columns need not be the model's features
            rows = inputs.array_rows(rows[sample], self._columns, as_matrix=False)
        else:
            rows = rows.take(sample)
        effects = self._answer(rows, {"explain": True, "unpredictable": "null"})["contributions"]
        return {
            name: columns.slope_unit(
                inputs.column_numbers(rows, at), effects.get(name, np.zeros(len(rows)))
            )
            for at, name in enumerate(self._model_names)
            if name in curved
        }

    @property
    def _model_names(self) -> list[str]:
        """The model's names for the columns of X, which are tidied as a file's header is."""
        return column_names(self._columns).names

    def predict(self, X: Any) -> np.ndarray:
        """Predict rows. A frame's columns are matched by name, and others may stand beside them."""
        return np.asarray(self._answer(self._new_rows(X), {})["predictions"])

    def predict_frame(self, X: Any, **options: Any) -> Any:
        """Make a data frame of predictions, with options such as `interval` and `explain`."""
        answer = self._answer(self._new_rows(X), options)
        return frames.as_frame(frames.prediction_columns(answer), True, X)

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check is slow to pass
            check_is_fitted(self)
        return self._model

    def _answer(self, rows: InputRows, options: dict[str, Any]) -> dict[str, Any]:
        with _as_one_request():
            if not options and (found := predict.bare_answer(self._model, rows)) is not None:
                return found
            sent = SentOptions({name: inputs.as_json(value) for name, value in options.items()})
            reading, output = sent.take(RowOptions), sent.take(predict.PredictOptions)
            sent.finish()
            table = inputs.as_table(rows, reading, names=self._model.blueprint.features)
            return predict.predict(self._model, table, reading, Roles(), output)

    def export(self) -> bytes:
        """Write the model as a document for `Client.import_model`."""
        return document.dump(self._fitted)

    @property
    def report_(self) -> DisplayedReport:
        return DisplayedReport.model_construct(**vars(self._fitted.report))

    @property
    def notes_(self) -> list[Note]:
        return self._fitted.report.notes

    @property
    def coef_(self) -> np.ndarray:
        """A coefficient for each column of X, and 0 for one that is not used.

        A column with several terms gets the standard deviation of its effect: over its own, and
        with the sign of the trend, if it holds numbers. `report_` has each term's coefficient.
        """
        if self.report_.coefficients is None:
            raise AttributeError(f"This {self.report_.method} model has no coefficients.")
        return columns.coefficients(self._model, self._model_names, self._slope_units or {})

    @property
    def feature_importances_(self) -> np.ndarray:
        """For each column of X, the standard deviation of its effect on the training rows."""
        sizes = columns.importances(self._fitted)
        return np.array([sizes.get(name, 0.0) for name in self._model_names])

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
        """Pickle the model in the stored format, which later versions read."""
        state = dict(super().__getstate__())
        return state | ({"_model": self.export()} if "_model" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        loaded = {"_model": document.load(state["_model"])} if "_model" in state else {}
        super().__setstate__(state | loaded)
