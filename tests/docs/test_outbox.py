"""The outbox's examples, called as their users would call them."""

from tests.docs.pages import blocks
from tests.docs.world import World

DJANGO, SQLALCHEMY = (block.content for block in blocks("docs/how-to/outbox.md", "python"))

DJANGO_PROJECT = """
import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection, models

settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db"}},
    INSTALLED_APPS=["hookline.django"],
)
django.setup()
call_command("migrate", verbosity=0)

class Invoice(models.Model):
    paid = models.BooleanField(default=False)
    class Meta:
        app_label = "shop"

with connection.schema_editor() as editor:
    editor.create_model(Invoice)
kept, undone = Invoice.objects.create(), Invoice.objects.create()
with transaction.atomic():
    mark_paid(undone)
    transaction.set_rollback(True)
mark_paid(kept)
mark_paid(kept)
"""

SQLALCHEMY_PROJECT = """
from types import SimpleNamespace
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

metadata.create_all(engine := create_engine("sqlite:///other"))
mark_paid(Session(engine), SimpleNamespace(id=7))
"""

COUNT = "\nfrom hookline import operations\nprint(operations.status().accepted)\n"


def test_each_example_sends_a_paid_invoice_once_and_a_rolled_back_one_never(request):
    world = World(request, "")
    assert world.python(DJANGO + DJANGO_PROJECT + COUNT) == "1\n"
    assert world.python(SQLALCHEMY + SQLALCHEMY_PROJECT + COUNT) == "2\n"
    ids = {request.event_id for request in world.receiver.wait_for(2)}
    assert ids == {"invoice-1-paid", "invoice-7-paid"}
