"""Asks the detectors what history says of each learned check's periods."""
