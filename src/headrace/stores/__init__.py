"""Reads from databases, and loads into them."""
