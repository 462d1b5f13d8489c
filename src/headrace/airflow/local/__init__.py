"""Runs the Airflow of `headrace up`. It starts Airflow's own components as processes, and imports none of them."""
