"""The command line. Each command imports what it needs when it runs, so that every one starts quickly."""
