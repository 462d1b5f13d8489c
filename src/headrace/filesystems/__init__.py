"""Gives access to files in local folders, on the web, in object stores and on file servers."""
