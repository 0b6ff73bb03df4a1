"""Celery's control commands, as an operator sends them."""

from hookline import app


def answers_ping():
    with app.connection() as connection:
        return app.control.ping(timeout=1, limit=1, connection=connection)
