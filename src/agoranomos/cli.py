"""The command line: its list of commands, and the one place where errors are caught.

A command imports what it needs when it runs, so that --help and completion stay quick.
"""

import os
import sys
from typing import Annotated

import typer

from agoranomos import __version__
from agoranomos.commands import look, passthrough, run, secrets, stack
from agoranomos.errors import Problem

app = typer.Typer(
    help="Apache Airflow 3 on Docker Compose, for one laptop or one small server.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

app.command()(stack.init)
app.command()(stack.up)
app.command()(stack.down)
app.command()(stack.restart)
app.command()(look.status)
app.command()(look.logs)
app.command()(run.run)
app.command()(look.credentials)
app.command()(look.doctor)
app.command()(look.memory)
app.add_typer(secrets.app, name="secrets")
app.command(context_settings=passthrough.UNPARSED, add_help_option=False)(passthrough.airflow)
app.command(context_settings=passthrough.UNPARSED, add_help_option=False)(passthrough.compose)
app.command(context_settings=passthrough.UNPARSED)(passthrough.shell)

_verbose = False


def _show_version(asked: bool) -> None:
    if asked:
        print(f"agoranomos {__version__}")
        raise typer.Exit


@app.callback()
def options(
    verbose: Annotated[bool, typer.Option("--verbose", help="Show the traceback of an error.")] = False,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    global _verbose
    _verbose = verbose


def main() -> None:
    try:
        app(prog_name="agoranomos")
    except BrokenPipeError:
        # The reader has left, as `head` does. Python must not complain while it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        import traceback

        from agoranomos import output

        if _verbose:
            output.note(traceback.format_exc())
        if not isinstance(error, Problem):
            error = Problem(f"{type(error).__name__}: {error}", "`agoranomos --verbose ...` shows where.")
        output.report_problem(error)
        if "--json" in sys.argv:
            output.document({"error": output.printable(str(error))})
        sys.exit(1)
