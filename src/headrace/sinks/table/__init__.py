"""Loads: the modes, schema evolution and the rules that keep rows from being lost or doubled."""
