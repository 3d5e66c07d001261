"""Publication, per consumer and bound to a snapshot."""
