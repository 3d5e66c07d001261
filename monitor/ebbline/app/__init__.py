"""The ways in: the command line, the pages and the Python API."""
