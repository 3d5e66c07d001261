"""Evaluates datasets: `pipeline` measures, judges and explains, and `recording` stores the outcome."""
