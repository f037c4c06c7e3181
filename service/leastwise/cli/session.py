"""What every command shares: its client, progress while it works, output, and errors in words."""

import atexit
import gc
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leastwise.cli.wording import refusal
from leastwise.core.startup import loading
from leastwise.core.terminal import show_status, status_line

if TYPE_CHECKING:
    from leastwise.client import Client

Url = Annotated[
    str | None,
    typer.Option(envvar="LEASTWISE_URL", help="A running service. Without it, work is done here."),
]
Key = Annotated[str | None, typer.Option(envvar="LEASTWISE_API_KEY", help="The service's key.")]
Json = Annotated[bool, typer.Option("--json", help="Print the service's answer as JSON.")]

app = typer.Typer(
    help="A trustworthy regression model from a table in one call.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def prepare() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # `work.parallel` is the only parallelism
    atexit.register(gc.freeze)  # or Python walks every module on its way out


class Session(ExitStack):
    """One command's dealings with the service. Its parameters are options of the command."""

    def __init__(self, url: Url = None, key: Key = None, as_json: Json = False) -> None:
        super().__init__()
        self.url, self.key, self.as_json = url, key, as_json

    @cached_property
    def client(self) -> "Client":
        return self.enter_context(_connected(self.url, self.key))

    def print(self, answer: Any, **details: Any) -> None:
        """End the work and print its answer. The `details` go to the answer's `printing.show`."""
        from leastwise.cli import printing  # which needs numpy

        self.close()
        printing.json(answer) if self.as_json else printing.show(answer, **details)

    def write(self, content: bytes, output: Path | None) -> None:
        """End the work, and write its content to a file or else to standard output."""
        from leastwise.client.connection import whole_file

        self.close()
        if output is None:
            sys.stdout.buffer.write(content)
            return
        with whole_file(output) as file:
            file.write(content)


def command(
    name: str | None = None, *, has_json: bool = True, **settings: Any
) -> Callable[[Callable[..., None]], None]:
    """Register a function as a command, with a `Session`'s options in place of its first one."""
    shared = list(inspect.signature(Session).parameters.values())[: None if has_json else -1]

    def register(function: Callable[..., None]) -> None:
        @wraps(function)
        def run(url: str | None, key: str | None, as_json: bool = False, **own: Any) -> None:
            with explained(), Session(url, key, as_json) as session:
                function(session, **own)

        _, *parameters = inspect.signature(function).parameters.values()
        vars(run)["__signature__"] = inspect.Signature([*parameters, *shared])
        app.command(name, **settings)(run)

    return register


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
    except BrokenPipeError:
        raise  # as after `| head`, which Typer ends quietly
    except OSError as error:
        name = error.filename or "A file"
        raise SystemExit(f"{name} cannot be used: {error.strerror}.") from None


@contextmanager
def _connected(url: str | None, key: str | None) -> Iterator["Client"]:
    """Connect to the `url`, or else run the service in this process, on the default store."""

    def on_sent(sent: int, size: int) -> None:
        show_status("Working" if sent >= size else f"Sending the file: {sent / size:.0%}")

    with status_line("Starting"):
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
                url or "localhost", api_key=key, progress=on_sent, transport=transport
            ) as c:
                yield c
        except ServiceError as error:
            fixes = [(fix.option, fix.value) for fix in error.fixes]
            raise SystemExit(refusal(error.detail, fixes)) from None
        except ValueError as error:
            raise SystemExit(str(error)) from None
