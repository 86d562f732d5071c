"""All that `up` does before it touches a container: check, complete .env, and get the images."""

from agoranomos import folders, identity, output, preflight, settings, sizes, sizing
from agoranomos.compose import Compose
from agoranomos.engine import Engine, Machine
from agoranomos.images import airflow, bases
from agoranomos.installation import Installation


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        output.warn(warning)


def _complete_dotenv(install: Installation, project: str, machine: Machine) -> None:
    given = {name: install.given(name) for name in settings.SETTINGS}
    limits = sizing.fit(machine.memory, install.uses_celery, given)
    secrets = {name: settings.new_secret(name) for name in identity.missing_secrets(install)}
    own = {"COMPOSE_PROJECT_NAME": project, "AIRFLOW_UID": folders.choose_uid(install, machine)}
    additions = {name: value for name, value in own.items() if not given[name]} | limits | secrets
    if additions or (install.dotenv.exists() and install.dotenv.stat().st_mode & 0o077):
        install.record(additions)
    if secrets:
        output.note(f"Wrote new secrets to {install.dotenv}, readable by its owner only. Keep a copy.")
    if limits:
        output.note(f"Docker has {sizes.for_people(machine.memory)} of memory, so .env now has lower limits:")
        output.note(output.indented("\n".join(f"{name}={value}" for name, value in limits.items())))


def _get_images(install: Installation, engine: Engine, rebuild: bool) -> None:
    if not bases.are_present(install, engine):
        preflight.disk(engine.free_disk_seen_from_host(), preflight.DISK_TO_BUILD)
    bases.ensure(install, engine, is_new=not identity.has_data(install.project, engine))
    preflight.database_version(install, engine)

    recipe = airflow.Recipe(install, engine)
    image = None if rebuild else recipe.existing()
    preflight.disk(
        preflight.free_disk(install, engine), preflight.DISK_TO_RUN if image else preflight.DISK_TO_BUILD // 2
    )
    image = image or recipe.build()
    _warn(preflight.airflow_env(install, engine, image))
    engine.tag(image, airflow.name(install.project))


def for_start(install: Installation, engine: Engine, *, rebuild: bool = False, new_secrets: bool = False) -> Compose:
    machine = engine.machine()
    _warn(preflight.engine_is_fit(machine))
    _warn(preflight.compose_files(install))
    _warn(preflight.dotenv(install))
    preflight.read_airflow_env(install)
    folders.require_dags_folder(install)
    project = identity.project_name(install, engine)
    if not new_secrets:
        identity.refuse_lost_secrets(install, project, engine)
    preflight.port(install, project, engine)

    _complete_dotenv(install, project, machine)
    _warn(preflight.memory(install, machine))
    identity.claim(install, project, engine)
    folders.prepare(install, machine)
    compose = Compose(install, fetch=True)
    _get_images(install, engine, rebuild)
    return compose
