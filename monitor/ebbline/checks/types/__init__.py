"""One file for each type of check: its keys, and the metric and rule that they mean."""
