"""Implements the store for MongoDB."""
