"""`leastwise fit` without a service: a web framework would take longer to load than the fit."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leastwise.core.startup import loading
from leastwise.core.terminal import status_line, tracked_on_terminal

if TYPE_CHECKING:
    from leastwise.answers.schemas import Fit


@status_line("Working")
def fit_here(rows: str | bytes, options: dict[str, Any]) -> "Fit":
    with loading():
        import polars  # noqa: F401  (every fit of a file loads these two)
        import scipy.linalg  # noqa: F401

        from leastwise.answers.schemas import Fit
        from leastwise.api.answers import fit_json
        from leastwise.api.request.body import Body, require_file_size
        from leastwise.api.request.naming import Naming
        from leastwise.core.settings import Settings
        from leastwise.core.work import Budget, Work
        from leastwise.models.fit import fit
        from leastwise.models.options.sent import SentOptions
        from leastwise.models.report import base_name
        from leastwise.models.spec import FitSpec
        from leastwise.registry.location import open_store
        from leastwise.registry.registry import Entry, Registry, require_alias_name
        from leastwise.registry.store import AliasMove
        from leastwise.tables.detect import read_file

    settings = Settings()
    content = rows if isinstance(rows, bytes) else Path(rows)
    if isinstance(content, Path) and not content.is_file():  # a pipe can be read only once
        content = content.read_bytes()
    file_name = base_name(content.name) if isinstance(content, Path) else None
    texts = [
        (name, text)
        for name, given in options.items()
        for text in ([given] if isinstance(given, str) else given)
    ]
    sent = SentOptions({}, texts)
    naming = sent.take(Naming)
    if (alias := naming.alias) is not None:
        require_alias_name(alias)
    registry = Registry(open_store(settings.store, settings.store_bytes), settings.registry_bytes)
    with closing(registry), Work(Budget(settings)) as work, FitSpec.parsed(sent) as spec:
        require_file_size(len(content) if isinstance(content, bytes) else content.stat().st_size)
        work.start_clock()
        with tracked_on_terminal():
            model, per_row = fit(read_file(Body("file", content).take(), spec.table), spec)
        model = naming.labelled(model, file_name)
        notes = registry.notes_on_move(alias, model) if alias else []
        answer = Fit.model_validate_json(fit_json(model, per_row, notes))
        registry.add(Entry.of(model, AliasMove(alias) if alias else None))
    return answer
