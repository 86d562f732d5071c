"""Run every check, also after one has failed, and say what each found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from agoranomos import compose_binary, flow, folders, identity, output, preflight, sizes, status
from agoranomos.compose import Compose
from agoranomos.database import Database
from agoranomos.engine import Engine
from agoranomos.errors import Problem
from agoranomos.images import airflow
from agoranomos.installation import Installation
from agoranomos.lifecycle import Stack

# A check returns what it found in order, and its warnings. It raises a Problem for a fault.
Outcome = tuple[str, list[str]]


@dataclass(frozen=True)
class Finding:
    check: str
    level: Literal["ok", "warning", "fault"]
    text: str


class Examination:
    def __init__(self, install: Installation) -> None:
        self.install = install
        self.findings: list[Finding] = []

    def run(self) -> list[Finding]:
        files_are_sound = self._check("settings", self._settings)
        if self._check("engine", self._engine):
            self._check("disk", self._disk)
            has_compose = self._check("compose", self._compose)
            if files_are_sound:
                self._check("memory", self._memory)
                if self._check("installation", self._installation) and has_compose:
                    self._check("image", self._image)
                    if self._check("services", self._services):
                        self._check("dags", self._dags)
                        self._check("work", self._work)
        return self.findings

    def _check(self, name: str, check: Callable[[], Outcome]) -> bool:
        try:
            summary, warnings = check()
        except Problem as problem:
            self.findings.append(Finding(name, "fault", output.printable(f"{problem}\n{problem.evidence}".strip())))
            return False
        found = [Finding(name, "warning", output.printable(warning)) for warning in warnings]
        self.findings += found or [Finding(name, "ok", summary)]
        return True

    def _settings(self) -> Outcome:
        warnings = preflight.compose_files(self.install) + preflight.dotenv(self.install)
        preflight.read_airflow_env(self.install)
        folders.require_dags_folder(self.install)
        if self.install.dotenv.exists() and self.install.dotenv.stat().st_mode & 0o077:
            warnings.append("Other accounts can read the secrets in .env. Run `chmod 600 .env`.")
        return f"{self.install.executor}, DAGs in {self.install.dags_folder}", warnings

    def _engine(self) -> Outcome:
        self.engine = Engine()
        self.machine = self.engine.machine()
        return f"Docker Engine {self.machine.engine_version}", preflight.engine_is_fit(self.machine)

    def _compose(self) -> Outcome:
        self.compose = Compose(self.install)
        return f"{' '.join(self.compose.command)}, version {compose_binary.version(self.compose.command)}", []

    def _memory(self) -> Outcome:
        summary = f"The limits fit Docker's {sizes.for_people(self.machine.memory)}"
        return summary, preflight.memory(self.install, self.machine)

    def _disk(self) -> Outcome:
        free = preflight.free_disk(self.install, self.engine)
        preflight.disk(free, preflight.DISK_TO_RUN)
        return "Not measured before the first `up`" if free is None else f"{sizes.for_people(free)} free", []

    def _installation(self) -> Outcome:
        project = identity.project_name(self.install, self.engine)
        identity.refuse_lost_secrets(self.install, project, self.engine)
        preflight.port(self.install, project, self.engine)
        return f"{self.install.project}, with all its secrets and its port", []

    def _image(self) -> Outcome:
        name = airflow.name(self.install.project)
        if not self.engine.image(name):
            raise Problem("The Airflow image is not built.", "Run `agoranomos up`.")
        facts = airflow.facts(self.engine, name)
        warnings = preflight.airflow_env(self.install, self.engine, name)
        if not facts.patched:
            warnings.append(f"Our patches are not tested with Airflow {facts.airflow_version}, so they are off.")
        if not airflow.Recipe(self.install, self.engine).existing():
            warnings.append("The files of the image have changed. `agoranomos up` builds it again.")
        return f"Airflow {facts.airflow_version} on {self.install['BASE_IMAGES']} base images", warnings

    def _services(self) -> Outcome:
        self.stack = Stack(self.install, self.engine, self.compose)
        self.status = seen = status.gather(self.stack)
        if seen.problems:
            raise Problem("\n".join(seen.problems))
        warnings = [
            f"{each.service} has stopped and restarted {each.restarts} times. See `agoranomos logs {each.service}`."
            for each in seen.services
            if each.restarts
        ]
        return f"All {len(seen.services)} are healthy", warnings + seen.memory_notes

    def _dags(self) -> Outcome:
        warnings = [f"{broken.file} does not import: {broken.last_line}" for broken in self.status.import_errors]
        warnings += [
            f"{dag_id} changed at its last parse, although its file had not. If it does so at every parse, as with "
            "datetime.now() in an argument, each run stores a new version of it."
            for dag_id in Database(self.engine, self.install.project).churning_dags()
        ]
        return "Every file imports", warnings

    def _work(self) -> Outcome:
        try:
            with output.step("Running a real task"):
                flow.run_probe(self.stack, "agoranomos_doctor")
        except flow.Busy as busy:
            return f"{busy.found} No test task was run", []
        return "A real task ran", []


def show(findings: list[Finding]) -> None:
    styles = {"ok": None, "warning": "yellow", "fault": "red"}
    for finding in findings:
        text = finding.text.replace("\n", "\n" + " " * 23)
        output.say(f"{finding.level:<9}{finding.check:<14}{text}", styles[finding.level])
