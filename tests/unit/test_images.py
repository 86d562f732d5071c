from pathlib import PurePath

import pytest

from agoranomos import apt, network
from agoranomos.errors import Problem
from agoranomos.images import airflow, bases, build
from agoranomos_airflow import credentials, image_check


@pytest.mark.parametrize(
    ("message", "falls_back"),
    [
        ("dial tcp: lookup registry.example on 127.0.0.53:53: no such host", True),
        ("net/http: request canceled while waiting for connection (Client.Timeout exceeded)", True),
        ("dial tcp 192.0.2.1:443: connect: network is unreachable", True),
        ("toomanyrequests: You have reached your pull rate limit", False),
        ("unauthorized: incorrect username or password", False),
        ("Retrying: i/o timeout\npull access denied for postgres", False),
        ("x509: certificate signed by unknown authority", False),
        ("manifest unknown", False),
        ("no space left on device", False),
    ],
)
def test_only_silence_is_a_reason_to_build_the_bases(message, falls_back):
    assert bases.no_registry_answered(message) == falls_back


def test_debian_is_told_from_vendors_that_use_its_suite_names():
    sources = [
        ("http://vendor.example/debian/", "bookworm"),
        ("http://mirror.example/security/", "bookworm-security"),
        ("http://mirror.example/main/", "bookworm-updates"),
    ]
    assert apt.debian_mirrors(sources) == ("http://mirror.example/main", "http://mirror.example/security")
    assert apt.debian_mirrors([("http://mirror.example/ubuntu/", "noble-updates")]) == (None, None)


def test_the_index_of_pip_reaches_uv_and_the_environment_wins(tmp_path):
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex_url = https://a.example\nextra-index-url =\n https://b\n https://c"
    )
    options = network.pip_options([tmp_path / "pip.conf", tmp_path / "absent"])
    found = network.index_variables({}, options)
    assert (found["UV_DEFAULT_INDEX"], found["UV_EXTRA_INDEX_URL"]) == ("https://a.example", "https://b https://c")
    assert network.index_variables({"PIP_INDEX_URL": "https://d"}, options)["UV_DEFAULT_INDEX"] == "https://d"


def test_an_index_password_stays_out_of_the_image():
    assert "a.example" in airflow.index_for_tasks({"UV_DEFAULT_INDEX": "https://a.example"})
    assert airflow.index_for_tasks({"UV_DEFAULT_INDEX": "https://me:pass@a.example"}) == ""


def test_a_private_key_in_the_ca_file_stays_out_of_the_image(tmp_path, monkeypatch):
    pem = "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n"
    (tmp_path / "ca.pem").write_text(pem.format("CERTIFICATE", "our proxy") + pem.format("PRIVATE KEY", "its key"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert b"our proxy" in network.ca_bundle()
    assert b"its key" not in network.ca_bundle()


def test_system_packages_are_names_and_never_options():
    assert airflow.system_packages("# tools\r\ng++ libpq-dev=17.1-1  # why\r\n\r\n") == ["g++", "libpq-dev=17.1-1"]
    with pytest.raises(Problem, match="line 2: '-oDebug=1'"):
        airflow.system_packages("jq\n-oDebug=1")


@pytest.mark.parametrize(
    "log",
    [
        "Step 3/9 : RUN one\nfine\n"
        "Step 4/9 : RUN two\n ---> Running in 1f\n\x1b[91mno way\n\x1b[0mThe command '/bin/sh'",
        "#8 [packages 4/4] RUN two\n#8 0.4 no way\n------\n > [packages 4/4] RUN two:\nno way\n------\nDockerfile:9\n"
        "--------------------\n   9 | >>> RUN two\nERROR: failed to solve: process did not complete",
    ],
    ids=["classic", "buildkit"],
)
def test_a_failed_build_shows_what_its_last_step_said(log):
    assert build.failed_step(log) == "no way"


def test_the_import_check_finds_packages_within_namespaces():
    files = ["six.py", "yaml/__init__.py", "yaml/sub/__init__.py", "google/cloud/storage/__init__.py", "_fast.abi3.so"]
    files += ["tests/__init__.py", "x.dist-info/RECORD", "../../../bin/tool.py"]
    assert image_check.entry_modules(map(PurePath, files)) == ["google.cloud.storage", "six", "yaml"]


def test_a_worker_gets_only_the_broker_and_under_its_own_user():
    options = credentials.options({"AIRFLOW_DB_PASSWORD": "", "VALKEY_WORKER_PASSWORD": "a/b@c"})
    assert options.keys() == {credentials.BROKER_URL, "AIRFLOW__CELERY__RESULT_BACKEND"}
    assert options[credentials.BROKER_URL] == "redis://worker:a%2Fb%40c@valkey:6379/0"
