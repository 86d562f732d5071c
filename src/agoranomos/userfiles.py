"""Read the text files that users write, and write files that they will own."""

import os
import tempfile
from pathlib import Path

from agoranomos.errors import Problem

SIZE_LIMIT = 1024**2


def read_text(path: Path) -> str:
    """The file's text with its line ends as saved, or nothing if there is no such file."""
    try:
        with path.open("rb") as file:
            content = file.read(SIZE_LIMIT + 1)
    except FileNotFoundError:
        return ""
    except PermissionError:
        raise Problem(f"You may not read {path}.", "Run this as the file's owner, or with sudo.") from None
    if len(content) > SIZE_LIMIT:
        raise Problem(f"{path.name} is larger than the limit of 1 MiB.", "Check that it is the right file.")
    if b"\0" in content:
        raise Problem(f"{path.name} is saved as UTF-16, or is not text.", "Save it as UTF-8.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Problem(f"{path.name}, line {line}: this is not UTF-8.", "Save the file as UTF-8.") from None


def _give(path: Path, like: Path) -> None:
    """Under sudo, what we make belongs to the user, not to root."""
    if os.geteuid() == 0:
        owner = like.stat()
        os.chown(path, owner.st_uid, owner.st_gid)


def make_folder(path: Path) -> None:
    if not path.is_dir():
        path.mkdir()
        _give(path, like=path.parent)


def write_private(path: Path, text: str) -> None:
    """Replace the file in one step, readable by its owner only. A link to it stays a link."""
    path = path.resolve()
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.")
    new = Path(name)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        _give(new, like=path if path.exists() else path.parent)
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)
