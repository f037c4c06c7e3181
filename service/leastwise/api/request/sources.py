"""Files on the server that a request may name. None is outside the data root."""

from itertools import islice
from pathlib import Path, PurePath
from typing import Protocol

from leastwise.cluster import Cluster
from leastwise.errors import InvalidRequest, LimitExceeded, quoted
from leastwise.settings import Settings

_MOST_FILES = 100_000
_MARKERS = ("_SUCCESS", "_metadata", "_common_metadata", ".")  # what Spark and Dask leave


class SourceHost(Protocol):
    """What reading a `source` needs of the service."""

    settings: Settings
    cluster: Cluster | None


def files_under(root: Path | None, pattern: str) -> list[Path]:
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
        matches = sorted(islice(root.glob(pattern), _MOST_FILES + 1))
        paths = list(dict.fromkeys(match.resolve() for match in matches))
        files = [path for path in paths if path.is_file() and not path.name.startswith(_MARKERS)]
    except (OSError, ValueError, IndexError, RuntimeError):
        raise refusal from None
    if len(matches) > _MOST_FILES:
        raise LimitExceeded(f"`source` matches more than {_MOST_FILES:,} files. Narrow it.")
    if not files or not all(path.is_relative_to(root) for path in paths):
        raise refusal
    return files
