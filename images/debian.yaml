# BASE_IMAGES=debian: equivalents that `agoranomos up` builds from images/debian/.
services:
  airflow:
    image: localhost/agoranomos/airflow-base:3.13
  postgres:
    image: localhost/agoranomos/postgres:17
    pull_policy: never
  valkey:
    image: localhost/agoranomos/valkey:8.1
    pull_policy: never
