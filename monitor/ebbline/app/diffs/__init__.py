"""Lays out a diff for a terminal and for a pull request."""
