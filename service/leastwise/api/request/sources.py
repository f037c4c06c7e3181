"""Files on the server that a request may name. None is outside the data root."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePath
from typing import NamedTuple, Protocol
from urllib.parse import unquote

from leastwise.core.cluster import Cluster
from leastwise.core.errors import InvalidRequest, LimitExceeded, quoted
from leastwise.core.settings import Settings

_MOST_FILES = 100_000
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class SourceFile(NamedTuple):
    path: Path
    partition: dict[str, str | None]  # from folders such as year=2024


class SourceHost(Protocol):
    """What reading a `source` needs of the service."""

    settings: Settings
    cluster: Cluster | None


def files_under(root: Path | None, pattern: str) -> list[SourceFile]:
    """The files that a glob matches, or that lie in the folder that it names."""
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
            if path.is_file() and not any(map(_is_hidden, set(place.parts) - named))
        ]
    except (OSError, ValueError, IndexError, RuntimeError):
        raise refusal from None
    if len(matches) > _MOST_FILES:
        raise LimitExceeded(f"`source` matches more than {_MOST_FILES:,} files. Narrow it.")
    if not files or not all(path.is_relative_to(root) for path in places):
        raise refusal
    _refuse_versioned(root, files)
    return files


def _matches(root: Path, pattern: str) -> Iterator[Path]:
    for match in root.glob(pattern):
        yield match
        is_asked_for = match == root / pattern or "=" in match.name or pattern.endswith("**")
        if is_asked_for and match.is_dir() and match.resolve().is_relative_to(root):
            yield from match.glob("*" if pattern.endswith("**") else "**/*")


def _is_hidden(name: str) -> bool:
    """What Spark, Hive and Dask leave beside the data: _SUCCESS, _temporary/ and checksums."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _partition(place: PurePath) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in place.parts[:-1])
    return {
        unquote(name): None if value == _NULL_PARTITION else unquote(value)
        for name, sign, value in pairs
        if name and sign
    }


def _refuse_versioned(root: Path, files: list[SourceFile]) -> None:
    """A Delta table keeps the files of its earlier versions, whose rows would count again."""
    folders = {folder for file in files for folder in file.path.parents}
    for folder in sorted(folder for folder in folders if folder.is_relative_to(root)):
        if len(list(islice(folder.glob("_delta_log/*.json"), 2))) > 1:
            raise InvalidRequest(
                f"{quoted(folder.relative_to(root))} is a Delta table with several versions, so "
                "its files may hold deleted rows. Export it as plain Parquet."
            )
