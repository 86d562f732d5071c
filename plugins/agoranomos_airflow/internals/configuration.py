"""Keep the secrets in Airflow's configuration in memory, where a subprocess does not inherit them."""

import os
from collections.abc import Mapping

from airflow.configuration import conf as core_conf
from airflow.sdk.configuration import conf as sdk_conf

from agoranomos_airflow import credentials


def move_out_of_environment(secrets: Mapping[str, str]) -> None:
    for variable, value in secrets.items():
        section, option = credentials.section_and_option(variable)
        for conf in (core_conf, sdk_conf):
            if not conf.has_section(section):
                conf.add_section(section)
            conf.set(section, option, value.replace("%", "%%"))
        del os.environ[variable]


def forget_secrets() -> None:
    for variable in credentials.OPTIONS:
        section, option = credentials.section_and_option(variable)
        for conf in (core_conf, sdk_conf):
            if conf.has_section(section):
                conf.remove_option(section, option, remove_default=False)
