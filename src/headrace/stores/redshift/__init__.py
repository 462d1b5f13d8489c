"""Implements the store for Amazon Redshift."""
