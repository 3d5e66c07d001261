"""What the commands, pages and Python calls show of datasets, and take for them."""
