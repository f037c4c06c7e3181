"""The list of commands, in the order of `leastwise --help`."""

import atexit
import gc
import os

import typer

from leastwise.cli import fitting, managing, serving, using
from leastwise.cli.arguments import with_options_of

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


app.command(**with_options_of("fit_model"))(fitting.fit)
app.command(**with_options_of("predict"))(using.predict)
app.command(**with_options_of("evaluate"))(using.evaluate)
app.command(**with_options_of("update_model"))(fitting.update)
app.command(**with_options_of("compare"))(fitting.compare)
app.command(**with_options_of("bias_variance"))(fitting.bias_variance)
app.command()(using.show)
# A hypothesis may start with a minus sign.
app.command("test", context_settings={"ignore_unknown_options": True})(using.hypothesis_test)
app.command()(using.table)
app.command()(using.path)
app.command()(using.effects)
app.command()(using.members)
app.command(**with_options_of("read_plot"))(using.plot)
app.command(**with_options_of("export_model"))(using.export)
app.command("import")(managing.import_model)
app.command()(managing.models)
app.command()(managing.delete)
app.command()(managing.alias)
app.command()(managing.aliases)
app.command()(serving.serve)
app.command()(serving.key)
