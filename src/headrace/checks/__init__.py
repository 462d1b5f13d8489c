"""Checks: the rules that rows must meet, and the rows that they reject."""
