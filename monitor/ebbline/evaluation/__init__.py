"""The way of a value: `measuring`, then `judging`, then `recording` in one transaction."""
