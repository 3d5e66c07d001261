"""Finds the relations that a sample of rows, or the totals of some tables, suggest. The caller confirms them."""
