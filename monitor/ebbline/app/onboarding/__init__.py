"""The first minutes: `demo` and `init`."""
