"""Builds what `headrace package` writes."""
