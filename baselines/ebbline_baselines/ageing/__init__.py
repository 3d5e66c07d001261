"""Learns how a table's periods change as they age. Imports no numpy.

A period's age is the number of periods that have closed since, so yesterday is 0. A "look" is the first reading of a
table after a period has closed.
"""
