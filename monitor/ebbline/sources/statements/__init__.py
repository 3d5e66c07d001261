"""Reads the SQL that builds a table: its secrets, its versions and its columns. Nothing here runs it."""
