"""Get the base images, and build the Airflow image on top of them."""
