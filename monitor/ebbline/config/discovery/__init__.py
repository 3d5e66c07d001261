"""Finds the tables to watch, and decides once how to watch each."""
