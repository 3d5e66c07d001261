"""Kept only until evaluation/faults.py imports this from `row_check`."""

IN_COLUMN = "bad in "  # begins the stored name of one column's count, where a check has several
