"""Implements the store for Google BigQuery."""
