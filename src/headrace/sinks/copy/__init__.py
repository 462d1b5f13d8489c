"""Runs the `copy` step, which delivers files unchanged."""
