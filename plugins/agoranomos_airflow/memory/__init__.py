"""Memory protection, without Airflow. docs/memory.md describes it; `internals` connects it to Airflow."""
