# Tasks run in a Celery worker. To switch, put this line in .env:
#   COMPOSE_FILE=compose.yaml:compose.celery.yaml

x-celery: &celery
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  # Tasks wait in the scheduler for a free slot: in the broker, a long wait would fail them.
  AIRFLOW__CORE__PARALLELISM: ${AIRFLOW_WORKER_CONCURRENCY:-4}

x-broker: &broker
  <<: *celery
  VALKEY_PASSWORD: ${VALKEY_PASSWORD:?run ./agoranomos up first}

services:
  valkey:
    extends: {file: "images/${BASE_IMAGES:-official}.yaml", service: valkey}
    user: "999:999"
    # Only the password's hash becomes an argument.
    entrypoint:
      - sh
      - -c
      - >-
        exec valkey-server --dir /data --appendonly yes --save "" --maxmemory-policy noeviction
        --user default on "#$$(printf %s "$$REDISCLI_AUTH" | sha256sum | cut -c1-64)" "~*" "&*" +@all
    environment:
      REDISCLI_AUTH: ${VALKEY_PASSWORD:?run ./agoranomos up first}  # the name that valkey-cli reads
    volumes: ["valkey:/data"]
    mem_limit: ${VALKEY_MEMORY:-192m}
    memswap_limit: ${VALKEY_MEMORY:-192m}
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: json-file
      options: {max-size: 10m, max-file: "3"}
    healthcheck:
      test: [CMD-SHELL, "valkey-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 10s
      retries: 6
      start_period: 1m

  airflow-worker:
    extends: {file: compose.yaml, service: airflow-dag-processor}
    command: [celery, worker, --skip-serve-logs, --without-mingle, --without-gossip, --pid, /run/agoranomos/worker.pid]
    environment:
      <<: *broker
      AIRFLOW__CELERY__WORKER_CONCURRENCY: ${AIRFLOW_WORKER_CONCURRENCY:-4}
      # A worker needs none of these: each task brings a token of its own.
      AIRFLOW_DB_PASSWORD: ""
      AIRFLOW_FERNET_KEY: ""
      AIRFLOW_JWT_SECRET: ""
      AIRFLOW_API_SECRET_KEY: ""
    mem_limit: ${AIRFLOW_WORKER_MEMORY:-3g}
    memswap_limit: ${AIRFLOW_WORKER_MEMORY:-3g}
    shm_size: ${AIRFLOW_WORKER_MEMORY:-3g}  # counted within the limit
    stop_grace_period: 1h  # it waits for its running tasks
    depends_on:
      valkey: {condition: service_started}
      airflow-api-server: {condition: service_started}

  airflow-scheduler:
    environment: *broker
    mem_limit: ${AIRFLOW_CELERY_SCHEDULER_MEMORY:-640m}
    memswap_limit: ${AIRFLOW_CELERY_SCHEDULER_MEMORY:-640m}
    depends_on:
      valkey: {condition: service_started}

  airflow-api-server:
    environment:
      <<: *celery
      TASK_CONTAINER_MEMORY: ${AIRFLOW_WORKER_MEMORY:-3g}
  airflow-dag-processor:
    environment: *celery
  airflow-triggerer:
    environment: *celery

volumes:
  valkey:
