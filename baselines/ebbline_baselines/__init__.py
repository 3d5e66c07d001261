"""Numbers in, numbers out: no I/O, no clock, no database."""
