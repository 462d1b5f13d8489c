"""Holds Arrow rows between a source and a target, and changes their types without loss."""
