"""One module for each kind of destination. A channel sends once: the outbox owns the retries."""
