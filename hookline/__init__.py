"""Webhooks on Celery and Redis."""
