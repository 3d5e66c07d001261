"""Turns incidents into alerts, and takes what people answer."""
