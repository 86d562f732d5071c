"""The Memory page: HTML and SVG made here, with nothing loaded from elsewhere."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import jinja2

from agoranomos_airflow.memory import amounts, trend
from agoranomos_airflow.memory.history import Try, Waiter
from agoranomos_airflow.memory.report import TaskMemory

WIDTH, HEIGHT, MARGIN = 360, 64, 6
TASKS_ON_A_PAGE = 50

_templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
_templates.filters["size"] = amounts.for_people


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    run: Try
    log: str


@dataclass(frozen=True)
class Row:
    task: TaskMemory
    points: list[Point]
    ceiling_y: float


def log_address(root: str, run: Try) -> str:
    dag_id, run_id, task_id = (quote(name, safe="") for name in (run.dag_id, run.run_id, run.task_id))
    mapped = f"/mapped/{run.map_index}" if run.map_index >= 0 else ""
    return f"{root}dags/{dag_id}/runs/{run_id}/tasks/{task_id}{mapped}?try_number={run.try_number}"


def _row(task: TaskMemory, runs: Sequence[Try], root: str) -> Row:
    def height_of(size: int) -> float:
        return round(HEIGHT - MARGIN - (HEIGHT - 2 * MARGIN) * size / max(task.ceiling, task.largest_peak), 1)

    step = (WIDTH - 2 * MARGIN) / max(len(runs) - 1, 14)
    points = [
        Point(round(MARGIN + step * index, 1), height_of(run.peak), run, log_address(root, run))
        for index, run in enumerate(runs)
    ]
    return Row(task, points, height_of(task.ceiling))


def render(
    tasks: Sequence[tuple[TaskMemory, list[Try]]], waiting: Sequence[Waiter], limit: int, root: str, page: int
) -> tuple[str, dict[str, str]]:
    """The page, and the headers that confine it."""
    nonce = secrets.token_urlsafe()
    shown = tasks[(page - 1) * TASKS_ON_A_PAGE : page * TASKS_ON_A_PAGE]
    html = _templates.get_template("page.html").render(
        rows=[_row(task, runs, root) for task, runs in shown],
        waiting=waiting,
        limit=limit,
        room=amounts.room_for_tasks(limit),
        page=page,
        has_more=len(tasks) > page * TASKS_ON_A_PAGE,
        fewest_runs=trend.FEWEST_RUNS,
        width=WIDTH,
        height=HEIGHT,
        floor=HEIGHT - MARGIN,
        nonce=nonce,
    )
    policy = f"default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; frame-ancestors 'self'"
    return html, {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
