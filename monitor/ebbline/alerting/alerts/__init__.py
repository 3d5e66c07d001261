"""From incidents to people: `routing` decides and writes the outbox, `delivery` empties it."""
