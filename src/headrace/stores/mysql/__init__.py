"""Implements the store for MySQL and MariaDB."""
