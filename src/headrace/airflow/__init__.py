"""Runs pipelines as Airflow DAGs. It is the only package that imports Airflow, and only in the modules that need it."""
