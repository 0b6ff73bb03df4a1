"""The outbox's table, for applications that use SQLAlchemy."""

from hookline.sending.outbox.with_sqlalchemy import OutboxRow, add_outbox_table

__all__ = ["OutboxRow", "add_outbox_table"]
