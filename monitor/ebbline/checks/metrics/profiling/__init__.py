"""Counts a whole table inside its source, for the `watch` check."""
