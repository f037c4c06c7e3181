"""A client for one command, with progress while it works and errors in words."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leastwise.client import Client


@contextmanager
def explained() -> Iterator[None]:
    """Exit with the message of a bad setting, or of a store that cannot be opened."""
    from pydantic import ValidationError

    from leastwise.errors import LeastwiseError

    try:
        yield
    except LeastwiseError as error:
        raise SystemExit(error.detail) from None
    except ValidationError as error:
        faults = (f"LEASTWISE_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise SystemExit("\n".join(faults)) from None


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description}", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as shown:
        task = shown.add_task("Starting", total=None)
        yield lambda sent, size: shown.update(
            task, description="Working" if sent >= size else f"Sending the file: {sent / size:.0%}"
        )


@contextmanager
def session(url: str | None, key: str | None) -> Iterator["Client"]:
    """Without a `url`, the service runs in this process, on the default store."""
    with _progress() as progress:
        from leastwise.client import Client, ServiceError

        transport = None
        if url is None:
            from leastwise.embedded import EmbeddedTransport
            from leastwise.settings import Settings

            with explained():
                transport = EmbeddedTransport(Settings(access_log=False, api_key=None))
        try:
            with Client(
                url or "localhost", api_key=key, progress=progress, transport=transport
            ) as client:
                yield client
        except ServiceError as error:
            raise SystemExit(error.detail) from None
        except ValueError as error:
            raise SystemExit(str(error)) from None
        except OSError as error:
            raise SystemExit(f"{error.filename} cannot be read: {error.strerror}.") from None
