"""The kombu transport that hands Celery the ledger's due records."""
