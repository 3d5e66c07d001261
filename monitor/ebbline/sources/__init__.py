"""A dataset as a table inside an engine, and the scans that its checks share."""
