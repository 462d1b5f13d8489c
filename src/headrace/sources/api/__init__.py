"""Reads JSON APIs into rows."""

from headrace.sources.api.read import read_api

__all__ = ["read_api"]
