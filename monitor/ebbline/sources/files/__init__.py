"""Reads files as people save them: `cells` reads text, `inference` gives it types, and `loading` puts it in DuckDB."""
