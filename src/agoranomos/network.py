"""How this host reaches package servers: its certificates, proxies and package indexes."""

import os
import ssl
import sys
from collections.abc import Iterable, Mapping
from configparser import Error, RawConfigParser
from pathlib import Path

from agoranomos.errors import Problem

CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
# Docker keeps these build arguments out of an image's history.
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")


def _pip_files() -> list[Path]:
    """Where pip looks for its settings; a later file wins."""
    home = Path.home()
    files = [
        Path("/etc/xdg/pip/pip.conf"),
        Path("/etc/pip.conf"),
        home / ".pip/pip.conf",
        Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "pip/pip.conf",
    ]
    if sys.platform == "darwin":
        files.append(home / "Library/Application Support/pip/pip.conf")
    return [*files, *map(Path, filter(None, [os.environ.get("PIP_CONFIG_FILE")]))]


def pip_options(files: Iterable[Path]) -> dict[str, str]:
    config = RawConfigParser()
    try:
        config.read(files, encoding="utf-8")
    except Error as error:
        raise Problem(f"pip's settings cannot be read ({type(error).__name__}).", "Try `pip config list`.") from error
    sections = [section for section in ("global", "install") if config.has_section(section)]
    return {name.replace("_", "-"): value for section in sections for name, value in config.items(section)}


def index_variables(environment: Mapping[str, str], pip: Mapping[str, str]) -> dict[str, str]:
    """The host's choice of package index, under the names that pip and uv read."""
    found = {}
    for option, uv_names in (
        ("index-url", ("UV_DEFAULT_INDEX", "UV_INDEX_URL")),
        ("extra-index-url", ("UV_EXTRA_INDEX_URL",)),
        ("trusted-host", ("UV_INSECURE_HOST",)),
    ):
        pip_name = "PIP_" + option.upper().replace("-", "_")
        values = [*(environment.get(name) for name in (*uv_names, pip_name)), pip.get(option)]
        if value := next(filter(None, values), None):
            found[pip_name] = found[uv_names[0]] = " ".join(value.split())
    return found


def package_index() -> dict[str, str]:
    return index_variables(os.environ, pip_options(_pip_files()))


def proxy_names() -> list[str]:
    return [name for name in PROXY_VARIABLES if os.environ.get(name)]


def ca_bundle() -> bytes:
    """Every certificate that this host's tools trust. A private key in the same file stays out."""
    names = [os.environ.get(name) for name in CA_VARIABLES]
    names += [pip_options(_pip_files()).get("cert"), ssl.get_default_verify_paths().cafile]
    files = {Path(name).expanduser().resolve() for name in names if name}
    begin, end = b"-----BEGIN CERTIFICATE-----", b"-----END CERTIFICATE-----"
    bodies = {
        block.partition(end)[0] for file in files if file.is_file() for block in file.read_bytes().split(begin)[1:]
    }
    return b"".join(begin + body + end + b"\n" for body in sorted(bodies))
