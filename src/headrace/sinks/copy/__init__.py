"""The `copy` step: files delivered unchanged."""
