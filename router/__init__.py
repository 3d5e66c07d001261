"""Facts and a time in, decisions out. Only `router.channels` does I/O."""
