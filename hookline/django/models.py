"""The outbox's table. `sending/outbox/rows.py` explains its columns."""

from django.db import models

from hookline.sending.outbox.rows import KEY_LENGTH, TABLE


class OutboxRow(models.Model):  # type: ignore[misc]
    id = models.BigAutoField(primary_key=True)
    format_version = models.SmallIntegerField()
    held_for = models.CharField(max_length=KEY_LENGTH)
    ordering_key = models.CharField(max_length=KEY_LENGTH, null=True)
    written_at = models.BigIntegerField()
    event = models.TextField()
    payload = models.BinaryField()

    class Meta:
        db_table = TABLE
        default_permissions = ()
        indexes = (
            models.Index(fields=["held_for", "id"], name="hookline_outbox_held_for"),
            models.Index(fields=["ordering_key", "id"], name="hookline_outbox_ordering_key"),
        )
