"""Download Debian packages with the host's apt: no privilege, and nothing installed on the host."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from agoranomos import network, process
from agoranomos.errors import Problem
from agoranomos.installation import Installation

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
DEBIAN_SUITES = ("bullseye", "bookworm", "trixie", "forky", "oldstable", "stable", "testing")


def is_available() -> bool:
    return bool(shutil.which("apt-get") and shutil.which("dpkg-deb"))


def unpack(package: Path, folder: Path) -> None:
    process.capture(["dpkg-deb", "--extract", package, folder]).require(f"{package.name} did not unpack.")


def download_from_host_sources(name: str, folder: Path) -> Path | None:
    process.capture(["apt-get", "download", name], cwd=folder, timeout=600)
    return next(folder.glob(f"{name}_*.deb"), None)


def debian_mirrors(sources: Iterable[tuple[str, str]]) -> tuple[str | None, str | None]:
    """Among apt's (address, suite) pairs: Debian's archive, and its security updates."""
    sources = list(sources)

    def serving(suffix: str) -> list[str]:
        suites = [suite + suffix for suite in DEBIAN_SUITES]
        return [address.rstrip("/") for address, suite in sources if suite in suites]

    # Other vendors name their suites after Debian's, but have no -updates.
    archives = serving("-updates") or [address for address in serving("") if address.endswith("/debian")]
    return next(iter(archives), None), next(iter(serving("-security")), None)


def _host_sources() -> list[tuple[str, str]]:
    listing = process.capture(
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"]
    )
    sources = []
    for address, suite, component in (row for row in map(str.split, listing.stdout.splitlines()) if len(row) == 3):
        if address.startswith("mirror+file:"):  # as on Debian's cloud images
            address = Path(address.removeprefix("mirror+file:")).read_text().split()[0]
        if component == "main":
            sources.append((address, suite))
    return sources


class Debian13:
    """An apt with state of its own, which sees Debian 13 and believes that nothing is installed."""

    def __init__(self, archive: str, security: str | None, folder: Path) -> None:
        self.sources = f"deb {archive} trixie main\ndeb {archive} trixie-updates main\n"
        if security:
            self.sources += f"deb {security} trixie-security main\n"
        self._folder = folder
        for name in ("lists/partial", "archives/partial", "keys", "none"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        (folder / "sources.list").write_text(self.sources)
        (folder / "ca.crt").write_bytes(network.ca_bundle())
        shutil.copy(self._keyring(), folder / "keys/debian.gpg")
        # The host's hooks and language settings stay out; its proxy comes along.
        proxies = process.capture(["apt-config", "dump", "Acquire::http", "Acquire::https"]).stdout
        (folder / "apt.conf").write_text(
            f"""{proxies}
            Dir::Etc {{ Main "/dev/null"; Parts "{folder}/none"; SourceList "{folder}/sources.list";
                       SourceParts "{folder}/none"; Preferences "/dev/null"; PreferencesParts "{folder}/none";
                       TrustedParts "{folder}/keys"; }};
            Dir::State "{folder}"; Dir::State::status "{folder}/status"; Dir::Cache "{folder}";
            Acquire::Languages "none"; Acquire::Retries "3"; Acquire::https::CAInfo "{folder}/ca.crt";
            APT::Install-Recommends "false"; APT::Sandbox::User "root"; Debug::NoLocking "true";
            """
        )
        self._apt_get("update", "--error-on=any")

    @classmethod
    def for_installation(cls, install: Installation, folder: Path) -> "Debian13":
        if not is_available():
            raise Problem(
                "Building from Debian's packages needs apt-get, and this machine has none.",
                "Give Docker a registry mirror, or build on Debian or Ubuntu and bring the images "
                "with `docker save` and `docker load`.",
            )
        archive, security = debian_mirrors(_host_sources())
        archive = install["DEBIAN_MIRROR"] or archive
        if not archive:
            raise Problem("This machine's apt names no Debian mirror.", "Set DEBIAN_MIRROR in .env.")
        return cls(archive, install["DEBIAN_SECURITY_MIRROR"] or security, folder)

    def _keyring(self) -> Path:
        if KEYRING.exists():
            return KEYRING
        package = download_from_host_sources("debian-archive-keyring", self._folder)
        if not package:
            raise Problem("Debian's signing keys are missing.", "Install the package debian-archive-keyring.")
        unpack(package, self._folder / "keyring")
        return self._folder / "keyring" / KEYRING.relative_to("/")

    def _apt_get(self, *arguments: str) -> None:
        environment = {**os.environ, "APT_CONFIG": str(self._folder / "apt.conf")}
        process.capture(["apt-get", "--yes", *arguments], cwd=self._folder, env=environment, timeout=1800).require(
            "Debian 13's packages could not be downloaded.",
            "Check the network, or set DEBIAN_MIRROR in .env.",
        )

    def download_one(self, name: str) -> Path:
        self._apt_get("download", name)
        return next(self._folder.glob(f"{name}_*.deb"))

    def download_with_dependencies(self, names: Sequence[str]) -> list[Path]:
        self._apt_get("install", "--download-only", *names)
        return sorted(self._folder.glob("archives/*.deb"))
