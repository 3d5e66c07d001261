"""What the commands, pages and Python calls show of incidents, and what people say about them."""
