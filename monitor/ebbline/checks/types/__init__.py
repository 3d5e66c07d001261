"""One file for each type of check: its keys, how it is judged, and its metric."""
