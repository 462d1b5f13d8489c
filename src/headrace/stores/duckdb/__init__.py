"""Implements the store for DuckDB files, including the embedded warehouse."""
