"""Files on the server that a request may name. None is outside the data root."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple, Protocol
from urllib.parse import unquote

import orjson

from leastwise.core.cluster import Cluster
from leastwise.core.errors import InvalidRequest, LimitExceeded, quoted
from leastwise.core.settings import Settings

_MOST_FILES = 100_000
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# What each table format keeps in a table's folder.
_TABLE_MARKS = {
    "metadata/*.metadata.json*": "an Iceberg table",
    "metadata/snap-*.avro": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "snapshot/snapshot-*": "a Paimon table",
}
_HIVE_TRANSACTION = re.compile(r"(?:base|(?:delete_)?delta_\d{7,})_\d{7,}(?:_v?\d+)*")
_FIRST_VERSION = "0" * 20
_LITTER = ("_$folder$", ".crc", "Thumbs.db", "desktop.ini")


class SourceFile(NamedTuple):
    """A Parquet file under the data root."""

    path: Path
    partition: dict[str, str | None]  # from folders such as year=2024


class SourceHost(Protocol):
    """What reading a `source` needs of the service."""

    settings: Settings
    cluster: Cluster | None


def files_under(root: Path | None, pattern: str) -> list[SourceFile]:
    """Find the files that a glob matches, or that lie in the folder that it names."""
    if root is None:
        raise InvalidRequest(
            "`source` is off, since LEASTWISE_DATA_ROOT is not set. Upload the rows."
        )
    root = root.resolve()
    # One message serves for absent and for forbidden, so that it tells nothing of what is outside.
    refusal = InvalidRequest(
        f"`source` {quoted(pattern)} must match Parquet files under the data root, and only there. "
        "Give a relative glob such as sales/*.parquet, without `..` or links that lead out."
    )
    if PurePath(pattern).anchor or ".." in PurePath(pattern).parts or "://" in pattern:
        raise refusal
    try:
        matches = sorted(islice(_matches(root, pattern), _MOST_FILES + 1))
        named = set(PurePath(pattern).parts)
        places = {match.resolve(): match.relative_to(root) for match in reversed(matches)}
        files = [
            SourceFile(path, _partition(place))
            for path, place in sorted(places.items(), key=lambda found: found[1])
            if _holds_data(path) and not any(map(_is_hidden, set(place.parts) - named))
        ]
    except (OSError, ValueError, IndexError, RuntimeError):
        raise refusal from None
    if len(matches) > _MOST_FILES:
        raise LimitExceeded(f"`source` matches more than {_MOST_FILES:,} files. Narrow it.")
    if not files or not all(path.is_relative_to(root) for path in places):
        raise refusal
    _refuse_versioned(root, files, [places[file.path] for file in files])
    return files


def _matches(root: Path, pattern: str) -> Iterator[Path]:
    for match in root.glob(pattern):
        yield match
        is_asked_for = match == root / pattern or "=" in match.name or pattern.endswith("**")
        if is_asked_for and match.is_dir() and match.resolve().is_relative_to(root):
            yield from match.glob("*" if pattern.endswith("**") else "**/*")


def _holds_data(path: Path) -> bool:
    """Tell data from litter, such as the empty files that stand for an object store's folders."""
    if not path.is_file() or path.name.endswith(_LITTER):
        return False
    return path.suffix.lower() in (".parquet", ".parq", ".pq") or path.stat().st_size > 0


def _is_hidden(name: str) -> bool:
    """Tell whether it is what Spark, Hive and Dask leave beside the data, such as _SUCCESS."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _partition(place: PurePath) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in place.parts[:-1])
    return {
        unquote(name): None if value == _NULL_PARTITION else unquote(value)
        for name, sign, value in pairs
        if name and sign
    }


def _refuse_versioned(root: Path, files: list[SourceFile], places: Iterable[PurePath]) -> None:
    """Refuse a table format that keeps its earlier versions, whose rows would count again.

    The table's folder may lie above the root, or be reached by a link.
    """
    names = defaultdict(list)  # of the files in each folder
    for path in {*(file.path for file in files), *(root / place for place in places)}:
        names[path.parent].append(path.name)
    for folder in sorted({above for own in names for above in (own, *own.parents)}):
        if kind := _table_format(folder, names):
            inside = folder != root and folder.is_relative_to(root)
            table = quoted(folder.relative_to(root)) if inside else "The data root"
            raise InvalidRequest(
                f"{table} holds {kind}, so its files may hold deleted rows. "
                "Export it as plain Parquet."
            )


def _table_format(folder: Path, names: Mapping[Path, list[str]]) -> str | None:
    for mark, kind in _TABLE_MARKS.items():
        if any(folder.glob(mark)):
            return kind
    if _HIVE_TRANSACTION.fullmatch(folder.name):
        return "part of a transactional Hive table"
    if any(name.startswith("ducklake-") for name in names.get(folder, ())):
        return "a DuckLake table"
    if (log := folder / "_delta_log").is_dir():
        inside = (n for own in names if own.is_relative_to(folder) for n in names[own])
        if not _is_first_version(log, inside):
            return "a Delta table with several versions, or with files that its log does not list"
    return None


def _is_first_version(log: Path, names: Iterable[str]) -> bool:
    """Tell whether a Delta log has one commit, which adds each of these files whole."""
    versions = {entry.name[:20] for entry in log.iterdir() if entry.name[:20].isdecimal()}
    if versions != {_FIRST_VERSION}:
        return False
    try:
        actions = map(orjson.loads, (log / f"{_FIRST_VERSION}.json").read_bytes().splitlines())
        added = [action["add"] for action in actions if "add" in action]
        live = {
            unquote(own["path"]).rpartition("/")[2]
            for own in added
            if not own.get("deletionVector")
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False
    return live.issuperset(names)
