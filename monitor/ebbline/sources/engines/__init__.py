"""One file for each engine: its connection, types, pieces of SQL, limits and metadata.

`Remote` is the base of those that are reached through a driver, and `Server` of those that SQLAlchemy reaches.
"""
