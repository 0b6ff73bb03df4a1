"""The Django app: the transactional outbox's table, and `manage.py hookline`."""
