"""The Celery app, its tasks, and the terminal hook."""
