# Airflow with the LocalExecutor. Run `./agoranomos up` once: it writes .env and builds the image.
# After that, plain `docker compose` starts and stops the same stack.
# Change it through .env, airflow.env or an overlay of your own (docs/configuration.md), not here.

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-probe: &probe
  interval: 5s
  timeout: 10s
  retries: 6
  start_period: 3m

x-settings: &settings
  AIRFLOW__CORE__EXECUTOR: LocalExecutor
  AIRFLOW__CORE__PARALLELISM: ${AIRFLOW_PARALLELISM:-4}
  AIRFLOW__CORE__DEFAULT_TASK_RETRIES: ${AIRFLOW_TASK_RETRIES:-0}
  AIRFLOW__CORE__DEFAULT_TIMEZONE: ${AIRFLOW_TIMEZONE:-UTC}
  TZ: ${AIRFLOW_TIMEZONE:-UTC}
  MEMORY_PROTECTION: ${MEMORY_PROTECTION:-on}

# The entrypoint hands these to Airflow in memory. No task's environment, and no file, has them.
x-secrets: &secrets
  AIRFLOW_DB_PASSWORD: ${AIRFLOW_DB_PASSWORD:?run ./agoranomos up first}
  AIRFLOW_FERNET_KEY: ${AIRFLOW_FERNET_KEY:?run ./agoranomos up first}
  AIRFLOW_JWT_SECRET: ${AIRFLOW_JWT_SECRET:?run ./agoranomos up first}
  AIRFLOW_API_SECRET_KEY: ${AIRFLOW_API_SECRET_KEY:?run ./agoranomos up first}

x-mounts:
  - &dags {type: bind, source: "${DAGS_DIR:-dags}", target: /opt/airflow/dags, read_only: true, bind: {create_host_path: false}}
  - &plugins {type: bind, source: plugins, target: /opt/airflow/plugins, read_only: true, bind: {create_host_path: false}}
  - &config {type: bind, source: config, target: /opt/airflow/config, read_only: true, bind: {create_host_path: false}}
  - &data {type: bind, source: data, target: /opt/airflow/data, bind: {create_host_path: false}}
  - &logs logs:/opt/airflow/logs
  - &disk-tmp tmp:/tmp  # a tmpfs would count as the task's memory
  - &small-tmp {type: tmpfs, target: /tmp, tmpfs: {size: 64m, mode: 1023}}  # mode 1777, in decimal

x-airflow: &airflow
  <<: *hardened
  image: localhost/agoranomos/airflow:${COMPOSE_PROJECT_NAME}
  pull_policy: never
  user: "${AIRFLOW_UID:-50000}:0"
  env_file: [{path: airflow.env, required: false}]
  environment:
    <<: [*settings, *secrets]
  extra_hosts: ["host.docker.internal:host-gateway"]
  volumes: [*dags, *plugins, *config, *data, *logs, *disk-tmp]
  tmpfs:
    - /run/agoranomos:uid=${AIRFLOW_UID:-50000},gid=0,mode=0700,size=8m
    - /opt/airflow/plugins/agoranomos_airflow:ro  # hides our package, which is in the image, from the plugin loader
  depends_on:
    postgres: {condition: service_started}
    airflow-init: {condition: service_completed_successfully}
  healthcheck:
    <<: *probe
    # The service touches this file at each heartbeat.
    test: [CMD, sealed-env, -i, /bin/sh, -c, 'test -n "$$(find /run/agoranomos -name heartbeat -newermt -30seconds)"']

services:
  postgres:
    <<: *hardened
    extends: {file: "images/${BASE_IMAGES:-official}.yaml", service: postgres}
    user: "999:999"
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./agoranomos up first}
      POSTGRES_INITDB_ARGS: --data-checksums --auth-local=trust --auth-host=scram-sha-256
    volumes:
      - postgres:/var/lib/postgresql/data
      - postgres-socket:/run/postgresql
      - *small-tmp
    shm_size: 128m
    mem_limit: ${POSTGRES_MEMORY:-512m}
    memswap_limit: ${POSTGRES_MEMORY:-512m}
    stop_grace_period: 1m
    healthcheck:
      <<: *probe
      # Over TCP, because the server that sets up a new volume answers on the socket too.
      test: [CMD, /usr/lib/postgresql/17/bin/pg_isready, --host=127.0.0.1, --username=postgres]

  # Makes the databases, their tables and the logins, then exits. With nothing to do it takes a second.
  airflow-init:
    <<: *airflow
    command: [setup]
    restart: "no"
    environment:
      <<: [*settings, *secrets]
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./agoranomos up first}
      WAREHOUSE_PASSWORD: ${WAREHOUSE_PASSWORD:?run ./agoranomos up first}
      AIRFLOW_ADMIN_USERNAME: ${AIRFLOW_ADMIN_USERNAME:-admin}
      AIRFLOW_ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?run ./agoranomos up first}
      AIRFLOW_CLI_PASSWORD: ${AIRFLOW_CLI_PASSWORD:?run ./agoranomos up first}
    # The socket admits the superuser, so no other Airflow service gets it.
    volumes: [*plugins, *config, *logs, *small-tmp, "postgres-socket:/run/postgresql"]
    mem_limit: 768m
    memswap_limit: 768m
    depends_on:
      postgres: {condition: service_started}
    healthcheck: {disable: true}

  airflow-api-server:
    <<: *airflow
    command: [api-server]
    environment:
      <<: [*settings, *secrets]
      TASK_CONTAINER_MEMORY: ${AIRFLOW_SCHEDULER_MEMORY:-3g}  # for the Memory page
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    volumes: [*dags, *plugins, *config, *logs, *small-tmp]
    mem_limit: ${AIRFLOW_API_SERVER_MEMORY:-768m}
    memswap_limit: ${AIRFLOW_API_SERVER_MEMORY:-768m}
    healthcheck:
      <<: *probe
      # The first address answers 200 whatever it finds. The second is the API that tasks call.
      test:
        - CMD-SHELL
        - >-
          curl -fsS --noproxy '*' localhost:8080/api/v2/monitor/health localhost:8080/execution/health
          | grep -q '"metadatabase":{"status":"healthy"}.*}{"status":"healthy"}'
          && touch /run/agoranomos/heartbeat

  airflow-scheduler:
    <<: *airflow
    command: [scheduler, --skip-serve-logs]  # the api-server reads the logs volume
    mem_limit: ${AIRFLOW_SCHEDULER_MEMORY:-3g}
    memswap_limit: ${AIRFLOW_SCHEDULER_MEMORY:-3g}
    shm_size: ${AIRFLOW_SCHEDULER_MEMORY:-3g}  # counted within the limit
    stop_grace_period: 1h  # it waits for its running tasks
    depends_on:
      airflow-init: {condition: service_completed_successfully}
      airflow-api-server: {condition: service_started}  # and so stops before it

  airflow-dag-processor:
    <<: *airflow
    command: [dag-processor]
    mem_limit: ${AIRFLOW_DAG_PROCESSOR_MEMORY:-768m}
    memswap_limit: ${AIRFLOW_DAG_PROCESSOR_MEMORY:-768m}

  airflow-triggerer:
    <<: *airflow
    command: [triggerer, --skip-serve-logs]
    mem_limit: ${AIRFLOW_TRIGGERER_MEMORY:-512m}
    memswap_limit: ${AIRFLOW_TRIGGERER_MEMORY:-512m}

volumes:
  postgres:
  postgres-socket:
  logs:
  tmp:
