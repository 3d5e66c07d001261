"""Learns a whole table. Each period's profile gives `signals`, the `detector` judges them, and `contributors` ranks."""
