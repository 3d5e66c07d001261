"""The store: its tables, its connections, and the work that it holds."""
