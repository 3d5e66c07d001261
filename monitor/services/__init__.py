"""What the commands, the pages and the Python API do, each written once."""
