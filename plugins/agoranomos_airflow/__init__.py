"""The stack's code that runs in the Airflow containers. Only `internals` touches Airflow's private API."""
