"""Learns what has always held, within a table and between tables, and writes it as checks."""
