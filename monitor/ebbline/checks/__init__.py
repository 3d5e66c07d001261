"""The types of check, and the metrics and rules that they are built from."""
