"""Loads and peaks that come back on a schedule longer than a week, or out of step with it."""
