"""Runs checks: the rules that rows must meet, and the rows that they reject."""
