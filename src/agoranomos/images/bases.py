"""The base images: pulled from a registry, or built from Debian 13's packages."""

import re
import shutil
import tarfile
import tempfile
from pathlib import Path

import yaml

from agoranomos import apt, network, output, process
from agoranomos.engine import Engine
from agoranomos.errors import Problem
from agoranomos.images import build
from agoranomos.installation import Installation

DEBIAN = "localhost/agoranomos/debian:13"
DEBIAN_PACKAGES = ("?essential", "apt", "mawk", "passwd")

# The engine reports these as text alone. Any other failure means that a registry did answer.
_NO_ANSWER = re.compile(
    r"no such host|name resolution|server misbehaving|network is unreachable|no route to host"
    r"|connection refused|connection reset|i/o timeout|handshake timeout|Client\.Timeout|deadline exceeded",
    re.IGNORECASE,
)
_ANSWER = re.compile(r"toomanyrequests|rate limit|unauthorized|denied|authentication|x509", re.IGNORECASE)


class NoRegistry(Problem):
    pass


def no_registry_answered(pull_output: str) -> bool:
    return bool(_NO_ANSWER.search(pull_output)) and not _ANSWER.search(pull_output)


def base_names(install: Installation) -> dict[str, str]:
    """The base images that this variant needs, by role."""
    listing = yaml.safe_load((install.home / f"images/{install['BASE_IMAGES']}.yaml").read_text())
    roles = ["postgres", *(["valkey"] if install.uses_celery else []), "airflow"]
    return {role: listing["services"][role]["image"] for role in roles}


def _pull(name: str) -> None:
    # Through Docker's own client, which knows the user's logins.
    with output.step(f"Pulling {name}") as show:
        result = process.follow(["docker", "pull", name], show)
        if result.code and no_registry_answered(result.stdout):
            raise NoRegistry(
                "No image registry answers.",
                "Check the network. To build equivalents from Debian and PyPI packages instead, "
                "set BASE_IMAGES=debian in .env.",
                evidence=result.stdout.strip().splitlines()[-1],
            )
        result.require(
            f"Docker could not pull {name}.",
            "After a rate limit or a login error, wait or run `docker login`, then try again.",
        )


def _as_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def _bootstrap(install: Installation, scratch: Path, context: Path) -> build.Files:
    with output.step("Downloading Debian 13's base packages"):
        debian = apt.Debian13.for_installation(install, scratch / "apt")
        packages = debian.download_with_dependencies(DEBIAN_PACKAGES)
        (context / "packages").mkdir()
        # base-files first: it makes /bin and /lib the links that the others expect.
        for package in sorted(packages, key=lambda path: not path.name.startswith("base-files_")):
            apt.unpack(package, scratch / "root")
            shutil.move(package, context / "packages")
        (scratch / "root").chmod(0o755)
        with tarfile.open(context / "unpacked.tar", "w") as archive:
            archive.add(scratch / "root", ".", filter=_as_root)
    return {"sources.list": debian.sources.encode(), "host-ca.crt": network.ca_bundle()}


def _build_if_changed(install: Installation, engine: Engine, role: str, name: str, parent: str) -> str:
    files = build.read_folder(install.home / "images/debian" / role)
    inputs = build.fingerprint(files, parent)
    image = engine.image(name)
    if not image or image.labels.get(build.INPUTS_LABEL) != inputs:
        with tempfile.TemporaryDirectory() as scratch:
            context = Path(scratch, "context")
            context.mkdir()
            if name == DEBIAN:
                files |= _bootstrap(install, Path(scratch), context)
            build.write_context(context, files)
            build.build(name, context, name, inputs)
    return inputs


def are_present(install: Installation, engine: Engine) -> bool:
    return all(map(engine.image, base_names(install).values()))


def ensure(install: Installation, engine: Engine, is_new: bool) -> None:
    """Only a new installation that has made no choice may fall back on Debian's packages."""
    undecided = not install.given("BASE_IMAGES")
    if install["BASE_IMAGES"] == "official":
        try:
            for name in base_names(install).values():
                if not engine.image(name):
                    _pull(name)
        except NoRegistry as problem:
            if not (undecided and is_new):
                raise
            output.note(f"{problem.found}\n{output.indented(problem.evidence)}")
            question = "Build equivalent base images from Debian 13 and PyPI packages? It takes some minutes."
            if output.can_ask() and not output.ask(question, default=True):
                raise Problem("Nothing was started.", "Try again when a registry answers.") from None
            install.record({"BASE_IMAGES": "debian"})
            output.note("Using bases built from Debian 13 and PyPI packages: .env now has BASE_IMAGES=debian.")
        else:
            if undecided:
                install.record({"BASE_IMAGES": "official"})
            return
    system = _build_if_changed(install, engine, "system", DEBIAN, parent=" ".join(DEBIAN_PACKAGES))
    for role, name in base_names(install).items():
        _build_if_changed(install, engine, role, name, parent=system)
