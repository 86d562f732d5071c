"""What the drills have in common."""

import argparse
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.site import CELERY, Site


def parser(name, description):
    arguments = argparse.ArgumentParser(prog=f"scripts/drill {name}", description=description)
    arguments.add_argument("--executor", choices=["local", "celery"], nargs="+", default=["local", "celery"])
    return arguments


@contextmanager
def fresh_stack(executor, files=None, **settings):
    with tempfile.TemporaryDirectory() as folder:
        site = Site.clone(
            Path(folder, "drill"), COMPOSE_FILE=CELERY if executor == "celery" else "compose.yaml", **settings
        )
        try:
            site.add_test_dags()
            for name, text in (files or {}).items():
                (site.home / name).write_text(text)
            site.cli("up")
            yield site
        finally:
            site.remove()


def print_table(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
