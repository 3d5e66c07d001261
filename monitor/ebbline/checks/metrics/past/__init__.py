"""Remembers fingerprints of a table's rows, and finds what has changed in them, for the `restatement` check."""
