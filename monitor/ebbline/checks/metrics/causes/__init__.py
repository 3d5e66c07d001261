"""Looks for the place of a change in a period's rows."""
