"""The calls. Options have the names that the service gives them, but `lambda` is `lambda_`."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, Literal, overload
from urllib.parse import quote

import httpx

from leastwise.answers import frames, schemas
from leastwise.answers.notebook import Image, Printout
from leastwise.answers.side_by_side import TableFormat, side_by_side
from leastwise.client.connection import Connection, ServiceError, whole_file, with_query
from leastwise.client.payload import Payload, payload
from leastwise.models.model import ID_PATTERN
from leastwise.models.report import Listing

# A path, a file's bytes, a data frame, records, a dict of columns, a matrix or a flat list.
Data = Any
# A model's answer, its id, or an alias.
Named = Listing | str

_ANSWER_TYPES = {
    ".csv": "text/csv",
    ".parquet": "application/vnd.apache.parquet",
    ".json": "application/json",
}
_UPDATE_TRIES = 20


class Client(Connection):
    """A client of the service.

    `api_key` defaults to LEASTWISE_API_KEY. `progress` gets the bytes sent and the total.
    Long work runs as a job, whose stage and share done go to `on_stage`, or else to a bar if
    standard error is a terminal. `timeout` limits each request, and not a job.
    """

    def fit(
        self,
        data: Data = None,
        y: Any = None,
        *,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> schemas.Fit:
        """Fit and store a model. Calls with the same `idempotency_key` store only one."""
        body = _training(data, y, options)
        return self._work(schemas.Fit, "/v1/models", body, idempotency_key)

    def compare(self, data: Data = None, y: Any = None, **options: Any) -> schemas.Comparison:
        return self._work(schemas.Comparison, "/v1/compare", _training(data, y, options))

    def bias_variance(
        self, data: Data = None, y: Any = None, **options: Any
    ) -> schemas.BiasVariance:
        body = _training(data, y, options)
        return self._work(schemas.BiasVariance, "/v1/bias-variance", body)

    @overload
    def predict(
        self, model: Named, data: Data, *, as_frame: Literal[False] = False, **options: Any
    ) -> schemas.Prediction: ...

    @overload
    def predict(
        self, model: Named, data: Data, *, as_frame: frames.Library, **options: Any
    ) -> Any: ...

    def predict(
        self,
        model: Named,
        data: Data,
        *,
        as_frame: frames.Library | Literal[False] = False,
        **options: Any,
    ) -> Any:
        """Predict rows. `as_frame` is True, "polars" or "pandas", which keeps their index."""
        body = payload(data, options)
        answer = self._ask(schemas.Prediction, "POST", _url(model, "/predict"), body)
        if not as_frame:
            return answer
        return frames.as_frame(frames.prediction_columns(dict(answer)), as_frame, data)

    def predict_to_file(
        self,
        model: Named,
        data: Data,
        path: str | os.PathLike[str],
        *,
        on_written: Callable[[int], None] | None = None,
        **options: Any,
    ) -> httpx.Headers:
        """Stream the answer into a .csv, .parquet or .json file, which is whole or not there."""
        if (kind := _ANSWER_TYPES.get(Path(path).suffix.lower())) is None:
            raise ValueError(f"End the output's name with {', '.join(_ANSWER_TYPES)}.")
        url, body = _url(model, "/predict"), payload(data, options)
        with (
            whole_file(Path(path)) as file,
            self._exchange("POST", url, body, Accept=kind) as answer,
        ):
            for chunk in answer.iter_bytes():
                file.write(chunk)
                if on_written:
                    on_written(answer.num_bytes_downloaded)
            return answer.headers

    def evaluate(
        self, model: Named, data: Data = None, y: Any = None, **options: Any
    ) -> schemas.Evaluation:
        body = self._labelled(model, data, y, options)
        return self._ask(schemas.Evaluation, "POST", _url(model, "/evaluate"), body)

    def update(
        self,
        model: Named,
        data: Data = None,
        y: Any = None,
        *,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> schemas.Fit:
        """Make a new model from one and more rows. A lost race for its alias is run again."""
        body, tries = self._labelled(model, data, y, options), count(1)
        while True:
            try:
                return self._work(schemas.Fit, _url(model, "/update"), body, idempotency_key)
            except ServiceError as error:
                lost_race = error.code == "alias_moved" and options.get("alias") == model
                if not lost_race or next(tries) == _UPDATE_TRIES:
                    raise

    def get(self, model: Named) -> schemas.Fit:
        return self._ask(schemas.Fit, "GET", _url(model))

    def coefficients(self, model: Named, as_frame: frames.Library = True) -> Any:
        """Make a data frame with a row for each term, or for each effect of an additive model."""
        return self._report(model).to_frame(as_frame)

    def test(self, model: Named, *hypotheses: str | Sequence[str]) -> schemas.HypothesisTest:
        """Test linear hypotheses such as "a = 2 * b", each alone and all together."""
        body = payload(None, {"hypotheses": _flat(hypotheses)})
        return self._ask(schemas.HypothesisTest, "POST", _url(model, "/test"), body)

    def table(self, *models: Named | Sequence[Named], format: TableFormat = "text") -> str:
        """Write the models' coefficients side by side, each under its alias or a number."""
        named = _flat(models)
        titles = [
            f"({place})" if re.fullmatch(ID_PATTERN, _name(model)) else _name(model)
            for place, model in enumerate(named, 1)
        ]
        return Printout(side_by_side(list(map(self._report, named)), titles, format))

    def models(self, **filters: Any) -> Iterator[schemas.ListedModel]:
        """List the stored models, newest first. Filter with `method` and `target`."""
        for listing in self._paged("/v1/models", "models", filters):
            yield schemas.ListedModel.model_validate(listing, extra="ignore")

    def members(self, model: Named) -> Iterator[dict[str, Any]]:
        """List the model of each value, after a fit with `by`."""
        return self._paged(_url(model, "/members"), "members", {})

    def effects(self, model: Named, member: str | None = None) -> schemas.Effects:
        """Get each curve or table of levels of a model, with its band."""
        return self._ask(schemas.Effects, "GET", with_query(_url(model, "/effects"), member=member))

    def delete(self, model: Named) -> None:
        self._send("DELETE", _url(model))

    def path(self, model: Named) -> schemas.CoefficientPath:
        return self._ask(schemas.CoefficientPath, "GET", _url(model, "/path"))

    def plot(
        self, model: Named, kind: str = "fit", format: Literal["svg", "png"] = "svg", **options: Any
    ) -> Image:
        """Draw a plot, as bytes that a notebook displays."""
        part = f"/plots/{quote(kind, safe='')}.{format}"
        return Image(self._send("GET", with_query(_url(model, part), **options)))

    def export_model(self, model: Named, **options: Any) -> bytes:
        return self._send("GET", with_query(_url(model, "/export"), **options))

    def sql(self, model: Named, **options: Any) -> str:
        """Get one SELECT that adds a column `prediction`. It takes `table` and `dialect`."""
        return Printout(self.export_model(model, format="sql", **options).decode())

    def import_model(
        self, document: bytes, alias: str | None = None, description: str | None = None
    ) -> schemas.Fit:
        naming = {"alias": alias, "description": description}
        body = Payload(document, "application/json", {k: v for k, v in naming.items() if v})
        return self._ask(schemas.Fit, "POST", "/v1/models/import", body)

    def aliases(self) -> dict[str, str]:
        """Get the id that each alias names."""
        return {a.name: a.id for a in self._ask(schemas.AliasList, "GET", "/v1/aliases").aliases}

    def set_alias(self, name: str, model: Named) -> schemas.Alias:
        body = payload(None, {"id": _name(model)})
        return self._ask(schemas.Alias, "PUT", _alias_url(name), body)

    def alias(self, name: str) -> schemas.Alias:
        """Get the model that an alias names, and its history."""
        return self._ask(schemas.Alias, "GET", _alias_url(name))

    def move_alias_back(self, name: str) -> schemas.Alias:
        """Point an alias at the model that it named before. Another call goes further back."""
        return self._ask(schemas.Alias, "POST", f"{_alias_url(name)}/back")

    def delete_alias(self, name: str) -> None:
        self._send("DELETE", _alias_url(name))

    def _report(self, model: Named) -> schemas.Fit:
        return model if isinstance(model, schemas.Fit) else self.get(model)

    def _labelled(self, model: Named, data: Data, y: Any, options: dict[str, Any]) -> Payload:
        if y is not None and hasattr(data, "columns"):  # y joins the frame under the target's name
            options = {"target": self._report(model).target} | options
        return payload(data, options | {"y": y})


def _training(data: Data, y: Any, options: dict[str, Any]) -> Payload:
    return payload(data, options | {"y": y}, needs_target=True)


def _flat(arguments: Sequence[Any]) -> list[Any]:
    """Take several arguments, or one list of them."""
    return [item for own in arguments for item in (own if isinstance(own, list | tuple) else [own])]


def _name(model: Named) -> str:
    return model if isinstance(model, str) else model.id


def _alias_url(name: str) -> str:
    return f"/v1/aliases/{quote(name, safe='')}"


def _url(model: Named, part: str = "") -> str:
    return f"/v1/models/{quote(_name(model), safe='')}{part}"
