"""The manual's Python for the API, with a second Hookline in the place of Svix's server."""

from svix import models
from svix.api import Svix, SvixOptions

import hookline
from hookline.operations import tokens
from tests.docs.pages import blocks
from tests.support.api import TENANTS


def test_the_manuals_script_keeps_ids_secrets_and_headers(token, start_api, configure, client_for):
    examples = blocks("docs/reference/api.md", "python")
    first_example, mounting, script = (block.content for block in examples)
    exec(mounting, {})
    server = start_api()
    exec(first_example.replace("http://127.0.0.1:8480", server.url), {"TOKEN": token})
    old = Svix(token, SvixOptions(server_url=server.url, timeout=60))
    old.event_type.create(models.EventTypeIn(name="invoice.paid", description="Paid"))
    [endpoint] = old.endpoint.list("acme").data
    old.endpoint.set_headers("acme", endpoint.id, models.EndpointHeadersIn(headers={"X-A": "b"}))
    app, secret = old.application.get("acme"), old.endpoint.get_secret("acme", endpoint.id).key

    # The running server keeps its key prefix until it is restarted.
    configure(f'key_prefix = "new-{app.id}:"\n{TENANTS.replace("archive.sqlite", "new.sqlite")}')
    new, names = client_for(tokens.add("new")), {}
    assert new.application.list().data == []
    exec(script, names)
    names["move"](old, new)
    names["move"](old, new)

    acme = hookline.tenant("acme")
    moved = acme.destinations.get(endpoint.id)
    assert (acme.id, acme.destinations.secret(endpoint.id)) == (app.id, secret)
    assert (moved.url, moved.headers, moved.svix_headers) == (endpoint.url, {"X-A": "b"}, True)
    assert new.event_type.get("invoice.paid").description == "Paid"
