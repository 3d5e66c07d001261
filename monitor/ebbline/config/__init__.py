"""Reads what the user wrote, and completes it with templates, discovered tables, dbt and lineage."""
