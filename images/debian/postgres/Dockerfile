# Stands in for postgres:17-trixie: the same uid, data path and locale, so each opens the other's volume.
FROM localhost/agoranomos/debian:13
ARG DEBIAN_FRONTEND=noninteractive
RUN groupadd --system --gid 999 postgres \
 && useradd --system --uid 999 --gid postgres --home-dir /var/lib/postgresql postgres \
 && mkdir -p /etc/postgresql-common/createcluster.d \
 && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.d/no-cluster.conf \
 && apt-get update \
 && apt-get install --yes locales postgresql-17 \
 && rm -r /var/lib/apt/lists/* \
 && echo 'en_US.UTF-8 UTF-8' > /etc/locale.gen && locale-gen \
 && install -d -o postgres -g postgres -m 1777 /var/lib/postgresql/data \
 && install -d -o postgres -g postgres -m 3777 /run/postgresql
COPY entrypoint /usr/local/bin/postgres-entrypoint
ENV LANG=en_US.utf8 PGDATA=/var/lib/postgresql/data PATH=$PATH:/usr/lib/postgresql/17/bin
VOLUME /var/lib/postgresql/data
STOPSIGNAL SIGINT
ENTRYPOINT ["bash", "/usr/local/bin/postgres-entrypoint"]
CMD ["postgres"]
