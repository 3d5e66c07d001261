"""The store: its tables, connections and locks, and the queries on them."""
