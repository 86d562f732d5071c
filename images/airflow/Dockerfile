# The image of every Airflow service. `agoranomos up` gathers its build context.
# It must build with BuildKit and with the classic builder: no --mount, no here-documents.
ARG BASE_IMAGE

FROM ${BASE_IMAGE} AS system
USER 0
COPY host-ca.crt apt-packages.txt /etc/agoranomos/
ENV SSL_CERT_FILE=/etc/agoranomos/ca-bundle.crt \
    CURL_CA_BUNDLE=/etc/agoranomos/ca-bundle.crt \
    GIT_SSL_CAINFO=/etc/agoranomos/ca-bundle.crt \
    PIP_CERT=/etc/agoranomos/ca-bundle.crt \
    REQUESTS_CA_BUNDLE=/etc/agoranomos/ca-bundle.crt
RUN cat /etc/ssl/certs/ca-certificates.crt /etc/agoranomos/host-ca.crt > "$SSL_CERT_FILE" \
 && if [ -s /etc/agoranomos/apt-packages.txt ]; then \
      apt-get -o Acquire::https::CAInfo="$SSL_CERT_FILE" update \
      && DEBIAN_FRONTEND=noninteractive xargs --arg-file /etc/agoranomos/apt-packages.txt \
           apt-get -o Acquire::https::CAInfo="$SSL_CERT_FILE" install --yes --no-install-recommends \
      && rm -rf /var/lib/apt/lists/*; \
    fi

# A stage of its own, because index.env and requirements.txt may hold the password of a package index.
FROM system AS packages
COPY index.env requirements.lock install-packages /build/
USER 50000
RUN bash /build/install-packages locked
COPY requirements.txt /build/
RUN bash /build/install-packages extra

FROM system
ENV AIRFLOW_CONFIG=/etc/agoranomos/airflow.cfg HOME=/tmp/home PYTHONUNBUFFERED=1
ENTRYPOINT ["python", "-m", "agoranomos_airflow.entrypoint"]
RUN rm -rf /home/airflow/.local
# Owned by root: task code cannot change the installed packages.
COPY --from=packages --chown=0:0 /home/airflow/.local /home/airflow/.local
# Our code and configuration. The services run under the uid of the folder's owner, in group 0, and
# programs such as ssh want that uid to have a name. A new volume takes the mode of its mount point.
# uv makes a task's virtualenv only from a `python` that is outside any virtualenv.
# Docker gives a health check the container's secrets. A program that cannot be read starts non-dumpable,
# so `sealed-env -i` drops them before a task can see them in /proc.
COPY root/ /
RUN uid=$(cat /etc/agoranomos/uid) \
 && sed -i -e "/^airflow:/d" -e "/^[^:]*:[^:]*:$uid:/d" /etc/passwd \
 && echo "airflow:x:$uid:0::/tmp/home:/bin/bash" >> /etc/passwd \
 && ln -sf "$(readlink -f "$VIRTUAL_ENV/bin/python")" /usr/local/bin/python \
 && install -m 111 /usr/bin/env /usr/local/bin/sealed-env \
 && install -d -o 50000 -g 0 -m 2775 /opt/airflow/{config,dags,data,logs,plugins} \
 && python -m compileall -q "$VIRTUAL_ENV"/lib/python3.13/site-packages/agoranomos_airflow \
 && AIRFLOW_HOME=/tmp/airflow python -m agoranomos_airflow.image_check \
 && find /tmp -mindepth 1 -delete
USER 50000:0
