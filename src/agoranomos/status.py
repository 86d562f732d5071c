"""A look at the running stack."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from rich.text import Text

from agoranomos import flow, memory, output, sizes
from agoranomos.api import Api, BrokenFile
from agoranomos.errors import Problem
from agoranomos.lifecycle import Stack


@dataclass(frozen=True)
class ServiceStatus:
    service: str
    state: str
    healthy: bool
    memory_used: int | None = None
    memory_limit: int | None = None
    restarts: int = 0


@dataclass
class Status:
    installation: str
    executor: str
    base_images: str
    url: str
    services: list[ServiceStatus]
    healthy: bool = False
    problems: list[str] = field(default_factory=list)
    tasks: dict[str, int] | None = None
    import_errors: list[BrokenFile] = field(default_factory=list)
    memory_notes: list[str] = field(default_factory=list)


def _services(stack: Stack) -> list[ServiceStatus]:
    wanted = stack.compose.services()
    once = {service.name for service in wanted if service.runs_once}
    containers = [each for each in stack.containers() if each.service not in once or each.exit_code]
    with ThreadPoolExecutor(max_workers=8) as pool:
        used = list(pool.map(stack.engine.memory_used, containers))
    present = [
        ServiceStatus(each.service, each.condition, each.ready, held, each.memory_limit or None, each.restarts)
        for each, held in zip(containers, used, strict=True)
    ]
    absent = {service.name for service in wanted} - once - {each.service for each in containers}
    return present + [ServiceStatus(name, "not started", healthy=False) for name in sorted(absent)]


def gather(stack: Stack) -> Status:
    install = stack.install
    status = Status(install.project, install.executor, install["BASE_IMAGES"], install.address, _services(stack))
    if all(service.state == "not started" for service in status.services):
        status.problems.append("The stack is down. Start it with `agoranomos up`.")
        return status
    status.problems += [
        f"{each.service} is {each.state}. See `agoranomos logs {each.service}`; `agoranomos up` starts it again."
        for each in status.services
        if not each.healthy
    ]
    if all(each.healthy for each in status.services if each.service in ("airflow-api-server", "postgres")):
        try:
            api = Api(install, stack.engine)
            silent = api.silent_components()
            status.tasks = {
                "running": api.count_tasks("running"),
                "waiting": api.count_tasks("scheduled", "queued"),
                "deferred": api.count_tasks("deferred"),
            }
            status.import_errors = api.broken_files()
            status.memory_notes = memory.notes(api.memory())
            if silent and not status.problems:
                status.problems.append(f"Airflow has no recent heartbeat from: {', '.join(silent)}.")
            if status.tasks["waiting"] and not status.problems:
                status.problems += flow.examine(stack)
        except Problem as problem:
            status.problems.append(str(problem))
    status.healthy = not status.problems
    return status


def _memory(service: ServiceStatus) -> str:
    if service.memory_used is None:
        return ""
    limit = f" of {sizes.for_people(service.memory_limit)}" if service.memory_limit else ""
    return sizes.for_people(service.memory_used) + limit


def show(status: Status) -> None:
    output.say(f"{status.installation}: {status.executor}, {status.base_images} images, {status.url}\n")
    output.table(
        ("Service", "State", "Memory", "Restarts"),
        (
            (
                each.service,
                Text(each.state, "green" if each.healthy else "red"),
                _memory(each),
                str(each.restarts),
            )
            for each in status.services
        ),
    )
    output.say()
    if status.tasks is not None:
        output.say("Tasks: " + ", ".join(f"{count} {state}" for state, count in status.tasks.items()))
        output.say(f"Import errors: {len(status.import_errors) or 'none'}")
    for broken in status.import_errors:
        output.say(f"  {broken.file}: {broken.last_line}", "yellow")
    for note in status.memory_notes:
        output.say(note, "yellow")
    for problem in status.problems:
        output.say(problem, "red")
