"""Celery's remote control, on this test's own Redis and key prefix."""

from uuid import uuid4

from hookline.tasks.app import App


class _OwnApp(App):
    def _connection(self, url, **options):
        # kombu shares pools between equal connections, and so would reuse another test's.
        return super()._connection(url, **options).clone(hostname=self.main)


def control():
    return _OwnApp(uuid4().hex, set_as_current=False, fixups=[]).control
