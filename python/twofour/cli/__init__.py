"""The `twofour` command. Results go to standard output, progress and errors to standard error."""

import signal
import sys
from typing import Annotated

import typer

from twofour import _core
from twofour._base.text import printable
from twofour.cli import bench, checkpoints, gpu, hosts, quality

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    quality.prune,
    checkpoints.compress,
    checkpoints.export,
    checkpoints.inspect,
    bench.bench,
    hosts.plugin,
):
    app.command()(command)
app.command("eval")(quality.evaluate)
app.add_typer(gpu.app, name="gpu")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"twofour {_core.version()} ({', '.join(_core.available_isas())})")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Prune a model to 2:4, store it at about half the size, and run it faster than dense."""


def main() -> None:
    # Leaving by an exception removes a half-written output.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="twofour")
    except (ValueError, OSError, ArithmeticError, ModuleNotFoundError) as error:
        sys.exit(f"twofour: error: {printable(str(error))}")
    except MemoryError:
        sys.exit("twofour: error: out of memory")
