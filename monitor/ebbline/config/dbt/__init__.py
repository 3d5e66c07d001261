"""Reads a dbt project: its manifest, its results and its profile."""
