"""One file for each engine: its connection, types, pieces of SQL, limits and metadata."""
