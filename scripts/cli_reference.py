"""Print docs/cli.md from the commands themselves."""

import sys
from pathlib import Path
from typing import Any

from typer.main import get_command

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "src"))
from agoranomos.cli import app

HEAD = """\
# CLI reference

<!-- Made by scripts/cli_reference.py. Edit the commands, not this page. -->

In a checkout the command is `./agoranomos`. Reports go to standard output and progress to standard error.

| Exit code | Meaning |
|---|---|
| 0 | done, or healthy |
| 1 | failed, or unhealthy |
| 2 | wrong usage |
| 130 | interrupted |

Shell completion needs `agoranomos` on your `PATH`; a symlink to the launcher will do."""


def print_command(title: str, command: Any) -> None:
    is_option = {parameter: parameter.param_type_name == "option" for parameter in command.params}
    arguments = [parameter.metavar for parameter, option in is_option.items() if not option]
    print(f"\n## `{' '.join([title, *arguments])}`\n\n{command.help}")
    if command.params:
        print("\n| | |\n|---|---|")
    for parameter, option in is_option.items():
        name = ", ".join(parameter.opts) if option else parameter.metavar
        value = f" {parameter.metavar or 'VALUE'}" if option and not parameter.is_flag else ""
        print(f"| `{name}{value}` | {parameter.help} |")
    for name, subcommand in getattr(command, "commands", {}).items():
        print_command(f"{title} {name}", subcommand)


print(HEAD)
print_command("agoranomos", get_command(app))
