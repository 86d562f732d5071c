# BASE_IMAGES=official: the images that their makers publish.
services:
  airflow:
    image: apache/airflow:slim-3.3.2-python3.13
  postgres:
    image: postgres:17.12-trixie
  valkey:
    image: valkey/valkey:8.1.12-trixie
