"""The long-running processes: Celery workers, the scheduler, and both in one for `serve`."""
