"""Replays metric series through the detector, with no config and no store."""
