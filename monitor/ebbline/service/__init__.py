"""Gets the work done, and looks after the service."""
