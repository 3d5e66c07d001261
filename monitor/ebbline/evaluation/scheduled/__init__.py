"""A scheduled run: which periods it reads, which results it can reuse, and what it records."""
