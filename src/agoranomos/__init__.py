"""The management CLI. It runs on the host and never imports Airflow."""

__version__ = "0.1.0"
