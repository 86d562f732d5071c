# Tasks run in a Celery worker. To switch, put this line in .env:
#   COMPOSE_FILE=compose.yaml:compose.celery.yaml

x-celery: &celery
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__PARALLELISM: ${AIRFLOW_CELERY_PARALLELISM:-64}  # a ceiling: the workers' slots decide

services:
  valkey:
    extends: {file: "images/${BASE_IMAGES:-official}.yaml", service: valkey}
    user: "999:999"
    # The configuration goes in by a pipe, with the passwords as hashes. Task code can find the worker's
    # password, so that user may take messages and write statuses, and little else.
    entrypoint:
      - sh
      - -c
      - |
        digest() { printf %s "$$1" | sha256sum | cut -c1-64; }
        both='+ping +select +multi +exec +discard +watch +unwatch +client|setinfo +client|setname +script|load
          +llen +exists +lpush +rpush +brpop ~* &/0.celery.pidbox (+sadd +srem +smembers +del ~_kombu.binding.* ~*.pidbox*)
          (+zadd +zrem +zrevrangebyscore +hset +hget +hdel +get +set +del +evalsha ~unacked*)'
        both=$$(printf %s "$$both" | tr '\n' ' ')
        exec valkey-server - <<END
        dir /data
        appendonly yes
        save ""
        maxmemory 48mb
        maxmemory-policy noeviction
        proto-max-bulk-len 4mb
        user default off
        user scheduler on #$$(digest "$$VALKEY_PASSWORD") $$both +lrange +lrem +mget +scan +publish
        user worker on #$$(digest "$$REDISCLI_AUTH") $$both +lindex +psubscribe +punsubscribe (+publish &*celeryev*) \
          (+mget +setex ~celery-task-meta-* ~agoranomos.worker.*)
        END
    environment:
      VALKEY_PASSWORD: ${VALKEY_PASSWORD:?run ./agoranomos up first}
      REDISCLI_AUTH: ${VALKEY_WORKER_PASSWORD:?run ./agoranomos up first}  # the name that valkey-cli reads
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
      test: [CMD-SHELL, "valkey-cli --user worker ping | grep -q PONG"]
      interval: 5s
      timeout: 10s
      retries: 6
      start_period: 1m

  airflow-worker:
    extends: {file: compose.yaml, service: airflow-dag-processor}
    command: [celery, worker, --skip-serve-logs, --without-mingle, --without-gossip, --pid, /run/agoranomos/worker.pid]
    environment:
      <<: *celery
      VALKEY_WORKER_PASSWORD: ${VALKEY_WORKER_PASSWORD:?run ./agoranomos up first}
      AIRFLOW__CELERY__WORKER_CONCURRENCY: ${AIRFLOW_WORKER_CONCURRENCY:-4}
      # A worker needs none of these: each task brings a token of its own.
      AIRFLOW_DB_PASSWORD: ""
      AIRFLOW_FERNET_KEY: ""
      AIRFLOW_JWT_SECRET: ""
      AIRFLOW_API_SECRET_KEY: ""
    volumes: ["worker-tmp:/tmp"]  # apart from the services that hold the secrets
    mem_limit: ${AIRFLOW_WORKER_MEMORY:-3g}
    memswap_limit: ${AIRFLOW_WORKER_MEMORY:-3g}
    shm_size: ${AIRFLOW_WORKER_MEMORY:-3g}  # counted within the limit
    stop_grace_period: 1h  # it waits for its running tasks
    depends_on:
      valkey: {condition: service_started}
      airflow-api-server: {condition: service_started}

  airflow-scheduler:
    environment:
      <<: *celery
      VALKEY_PASSWORD: ${VALKEY_PASSWORD:?run ./agoranomos up first}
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
  worker-tmp:
