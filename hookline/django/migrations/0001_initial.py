"""Creates the outbox's table."""

from django.db import migrations, models


class Migration(migrations.Migration):  # type: ignore[misc]
    initial = True
    operations = (
        migrations.CreateModel(
            name="OutboxRow",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("format_version", models.SmallIntegerField()),
                ("held_for", models.CharField(max_length=255)),
                ("ordering_key", models.CharField(max_length=255, null=True)),
                ("written_at", models.BigIntegerField()),
                ("event", models.TextField()),
                ("payload", models.BinaryField()),
            ],
            options={
                "db_table": "hookline_outbox",
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["held_for", "id"], name="hookline_outbox_held_for"),
                    models.Index(
                        fields=["ordering_key", "id"], name="hookline_outbox_ordering_key"
                    ),
                ],
            },
        ),
    )
