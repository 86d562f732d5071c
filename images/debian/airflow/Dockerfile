# Stands in for apache/airflow:slim. It has that image's user, paths, shell options and traps, and
# no tool that it lacks, so that what builds here builds there. Airflow itself comes from the lock.
FROM localhost/agoranomos/debian:13
SHELL ["/bin/bash", "-o", "pipefail", "-o", "errexit", "-o", "nounset", "-o", "nolog", "-c"]
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes \
      ca-certificates curl dumb-init git netbase openssh-client python3-venv tzdata \
 && rm -r /var/lib/apt/lists/* \
 && useradd --uid 50000 --gid 0 --no-create-home --home-dir /home/airflow airflow \
 && install -d -o airflow -g 0 -m 775 /home/airflow /opt/airflow /opt/airflow/dags /opt/airflow/logs
USER 50000
RUN umask 002 && python3 -m venv /home/airflow/.local
ENV AIRFLOW_HOME=/opt/airflow \
    VIRTUAL_ENV=/home/airflow/.local \
    PATH=/root/bin:/home/airflow/.local/bin:$PATH \
    PIP_CACHE_DIR=/tmp/.cache/pip \
    UV_CACHE_DIR=/tmp/.cache/uv \
    DUMB_INIT_SETSID=1 \
    LANG=C.UTF-8 \
    LC_ALL=C.UTF-8
WORKDIR /opt/airflow
ENTRYPOINT ["/usr/bin/dumb-init", "--", "airflow"]
CMD []
