"""Implements the store for PostgreSQL. Redshift speaks its protocol, and shares the session and the decoder."""
