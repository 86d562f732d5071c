"""Copy this release's stack files into a folder of the user's."""

from pathlib import Path

from agoranomos.errors import Problem
from agoranomos.installation import STACK_FILES, is_installation

# The wheel holds the same list, in pyproject.toml. The last is what marks a folder as an installation.
OURS = (
    ".env.example",
    "compose.celery.yaml",
    "dags/demo",
    "images",
    "plugins/agoranomos_airflow",
    "compose.yaml",
)
IGNORED_BY_GIT = ("/.env", "/airflow.env", "/data/", "__pycache__/")


def stack_files() -> list[Path]:
    found = (path for name in OURS for path in (STACK_FILES / name, *(STACK_FILES / name).rglob("*")))
    return [path.relative_to(STACK_FILES) for path in found if path.is_file() and "__pycache__" not in path.parts]


def copy_stack(folder: Path) -> bool:
    """Returns whether there was anything to do. No file of the user's is overwritten."""
    if is_installation(folder):
        return False
    contents = {folder / name: (STACK_FILES / name).read_bytes() for name in stack_files()}
    for path, content in contents.items():
        if path.exists() and (path.is_dir() or path.read_bytes() != content):
            raise Problem(f"{path} exists and is not ours.", "Move it away, or choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".gitignore").open("a+", encoding="utf-8") as file:
        file.seek(0)
        present = file.read().splitlines()
        if missing := [line for line in IGNORED_BY_GIT if line not in present]:
            file.write("\n" * bool(present) + "".join(f"{line}\n" for line in missing))
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return True
