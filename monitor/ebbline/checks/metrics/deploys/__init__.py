"""Measures what a change of SQL does, by running the old and the new statement on the same inputs."""
