"""The last step of the build: prove that the packages import, and save the facts about Airflow."""

import json
import subprocess
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path, PurePath

from agoranomos_airflow.paths import IMAGE_FACTS

# Folders that some distributions install by mistake.
STRAYS = {"benchmarks", "doc", "docs", "example", "examples", "scripts", "setup", "test", "tests"}


def entry_modules(files: Iterable[PurePath]) -> list[str]:
    """The outermost packages and modules among a distribution's files, within namespaces too."""
    sources = [file for file in files if file.suffix in (".py", ".so")]
    packages = {file.parent for file in sources if file.name == "__init__.py"}
    found = [package.parts for package in packages if not packages.intersection(package.parents)]
    found += [(file.name.partition(".")[0],) for file in sources if len(file.parts) == 1]
    return sorted(
        ".".join(parts)
        for parts in set(found)
        if parts and all(part.isidentifier() and not part.startswith("_") and part not in STRAYS for part in parts)
    )


def check_imports(requested: Iterable[str]) -> None:
    for name in requested:
        # A line with a marker for another system, or with a bare URL, names nothing that is installed.
        for distribution in metadata.distributions(name=name):
            for module in entry_modules(distribution.files or []):
                # A process each, since a missing system library can end it without an exception.
                if subprocess.run([sys.executable, "-c", f"import {module}"], check=False).returncode:
                    sys.exit(
                        f"ERROR: {name} from requirements.txt is installed, but `import {module}` fails. "
                        "If it needs a system library, name that in apt-packages.txt."
                    )


def main() -> None:
    check_imports(Path(sys.prefix, "requested.txt").read_text().split())

    from agoranomos_airflow.internals import facts

    IMAGE_FACTS.write_text(json.dumps(facts.gather()))


if __name__ == "__main__":
    main()
