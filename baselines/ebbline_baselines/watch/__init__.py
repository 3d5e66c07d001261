"""Learns a whole table: each period's census gives `signals`, the `detector` judges them, and `leads` picks causes."""
