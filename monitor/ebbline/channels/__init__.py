"""One file for each kind of destination: its keys, and how it sends once. The outbox owns the retries."""
