"""The databases whose outboxes this process's settings name."""

from hookline import settings
from hookline.sending.outbox.table import Table
from hookline.settings.django import django_settings, set_up_django, uses_django


def configured_tables() -> list[Table]:
    """It sets Django up if the project has the app, and connects to nothing."""
    tables: list[Table] = []
    if urls := settings.current().outbox.urls:
        from hookline.sending.outbox.with_sqlalchemy import table_at

        tables += [table_at(url.reveal()) for url in urls]
    if uses_django():
        installed = django_settings().INSTALLED_APPS
        from hookline.sending.outbox import with_django

        if any(name.startswith(with_django.APP) for name in installed):
            set_up_django()
            tables += with_django.tables()
    return tables
