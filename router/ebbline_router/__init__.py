"""Facts and a time in, decisions out. Nothing here reads a store, a clock or a network."""
