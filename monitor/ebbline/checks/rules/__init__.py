"""Judging, which needs no SQL: what every check's `judge` is made of, and the wording of what detectors find."""
