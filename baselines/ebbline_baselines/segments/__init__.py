"""Finds the segments in which a change sits."""
