"""Compares two tables. `diff` takes every step, a deploy the first two, and a check with a key the last two.

1. `columns` matches the columns, and says how each pair is compared.
2. `totals` sums each side by period, which shows whether and how far they differ.
3. `ranges` finds the rows that differ between two engines, and brings only those into one.
4. `pairs` sets the differing rows side by side, by key.
"""
