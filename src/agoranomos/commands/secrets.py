"""The `secrets` commands."""

import typer

from agoranomos.commands import Json, open_stack

app = typer.Typer(help="The stack's secrets.", no_args_is_help=True)


@app.command()
def audit(as_json: Json = False) -> None:
    """Run a task that looks for the stack's secrets, and report its routes to them. Prints no value."""
    from agoranomos import audit, output

    result = audit.run(open_stack())
    if as_json:
        output.document(result)
    else:
        audit.show(result)
    raise typer.Exit(1 if result.unexpected else 0)
