"""Reads file formats into typed rows without loss, and writes rows in them."""
