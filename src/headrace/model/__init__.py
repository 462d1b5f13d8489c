"""Defines what pipelines are made of: step specs, the graph, protocols and errors. It has no I/O or heavy import."""
