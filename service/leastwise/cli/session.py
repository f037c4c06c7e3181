"""A client for one command, with progress while it works and errors in words."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import util
from typing import TYPE_CHECKING

from leastwise.cli.wording import refusal
from leastwise.core.startup import loading
from leastwise.core.terminal import show_status, status_line

if TYPE_CHECKING:
    from leastwise.cli import printing as printing
    from leastwise.client import Client
else:  # it needs numpy, so it is loaded when an answer is first printed
    _found = util.find_spec("leastwise.cli.printing")
    printing = util.module_from_spec(_found)
    util.LazyLoader(_found.loader).exec_module(printing)


@contextmanager
def explained() -> Iterator[None]:
    """Exit with the message of a refusal, a bad setting, or a file that cannot be used."""
    from pydantic import ValidationError

    from leastwise.core.errors import LeastwiseError

    try:
        yield
    except LeastwiseError as error:
        fixes = [(fix.option, fix.whole_value) for fix in error.fixes]
        raise SystemExit(refusal(error.detail, fixes)) from None
    except ValidationError as error:
        if error.title != "Settings":
            raise
        faults = (f"LEASTWISE_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise SystemExit("\n".join(faults)) from None
    except OSError as error:
        raise SystemExit(
            f"{error.filename or 'A file'} cannot be used: {error.strerror}."
        ) from None


def _on_sent(sent: int, size: int) -> None:
    show_status("Working" if sent >= size else f"Sending the file: {sent / size:.0%}")


@contextmanager
def session(url: str | None, key: str | None) -> Iterator["Client"]:
    """Without a `url`, the service runs in this process, on the default store."""
    with explained(), status_line("Starting"):
        with loading():
            from leastwise.client import Client, ServiceError

            transport = None
            if url is None:
                from leastwise.api.embedded import EmbeddedTransport
                from leastwise.core.settings import Settings

                settings = Settings(access_log=False, api_key=None, root_path="")
                transport = EmbeddedTransport(settings)
        try:
            with Client(
                url or "localhost", api_key=key, progress=_on_sent, transport=transport
            ) as client:
                yield client
        except ServiceError as error:
            fixes = [(fix.option, fix.value) for fix in error.fixes]
            raise SystemExit(refusal(error.detail, fixes)) from None
        except ValueError as error:
            raise SystemExit(str(error)) from None
