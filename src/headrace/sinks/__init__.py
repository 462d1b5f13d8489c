"""Writes rows and files to targets, once: tables, exports, file copies and reports."""
