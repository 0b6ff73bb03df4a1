"""The search recipes and the README's sender, each fed a provider's history on a real OpenSearch.

The providers are stand-ins whose payloads and headers have the shapes that their docs give.
"""

import base64
import hmac
import json
import random
import re
import time
from copy import deepcopy
from datetime import UTC, datetime, timedelta, timezone
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
import urllib3

from hookline import operations
from hookline.drift.reconcile import reconcile
from hookline.inbound import receive
from hookline.testing import Reply
from tests.docs.pages import blocks, rehost
from tests.support.inbound import SECRET, signed
from tests.support.opensearch_server import drop_index
from tests.support.waiting import eventually

PAGE = "docs/how-to/search.md#index-github-shopify-or-stripe"
GITHUB, SHOPIFY, STRIPE = (block.content for block in blocks(PAGE, "toml"))
[FETCH] = [block.content for block in blocks(PAGE, "python")]
[README] = [b.content for b in blocks("README.md", "toml") if "[senders." in b.content]
START = datetime(2027, 1, 14, 9, 30, tzinfo=UTC)


@pytest.fixture
def run(configure, start_worker, opensearch, monkeypatch):
    """Starts a recipe. The function that it returns reads an index once all events have ended."""
    prefix, names = f"recipe-{uuid4().hex[:12]}-", []

    def documents(index):
        status = eventually(lambda: (now := operations.status()).pending == 0 and now, 60)
        assert status.dead == 0
        url = f"{opensearch.url}/{prefix}{index}"
        urllib3.request("POST", f"{url}/_refresh", timeout=60)
        hits = urllib3.request("GET", f"{url}/_search?size=1000", timeout=60).json()["hits"]["hits"]
        return {h["_id"]: {k: v for k, v in h["_source"].items() if k != "_hookline"} for h in hits}

    def start(text):
        for variable in re.findall(r"env:(\w+)", text):
            monkeypatch.setenv(variable, SECRET)
        names.extend(re.findall(r"(?m)^\[indexes\.(\w+)\]", text))
        text = re.sub(r"(?m)^\[indexes\.(\w+)\]", rf'\g<0>\nname = "{prefix}\1"', text)
        configure(rehost(text, opensearch.url))
        start_worker()
        return documents

    yield start
    for name in names:
        drop_index(opensearch.url, prefix + name)


def deliver(sender, requests, chance):
    """Shuffles and repeats (tie, headers, body) triples.

    Those that share a `tie` first arrive in their own order, as nothing else tells which is later.
    """
    arrivals = [each for each in requests for _ in range(chance.randint(1, 3))]
    chance.shuffle(arrivals)
    waiting, seen = list(requests), []
    for arrival in arrivals:
        if arrival not in seen and arrival[0] is not None:
            due = [each for each in waiting[: waiting.index(arrival)] if each[0] == arrival[0]]
        else:
            due = []
        for each in [*due, arrival]:
            assert receive(sender, *each[1:]).status in (200, 202)
            if each in waiting:
                seen.append(waiting.pop(waiting.index(each)))
                time.sleep(0.001)  # a time of receipt has whole milliseconds


def moments(chance):
    """The times of one object's changes. About half share a second with the one before."""
    at = START
    while True:
        at += timedelta(milliseconds=chance.choice([7, 7, 1500, 60_000]))
        yield at


def github_history(chance):
    requests, issues, comments, ids = [], {}, {}, count(3_000_000_000)
    api = "https://api.github.com/repos/acme/kettle"

    def emit(type, action, issue, **more):
        body = {"action": action, "issue": issue, "repository": {"full_name": "acme/kettle"}}
        request = signed(body | more, str(uuid4()), X_GitHub_Event=type)
        requests.append(((issue["id"], issue["updated_at"]), *request))

    for number in range(1, 21):
        times = (f"{at:%Y-%m-%dT%H:%M:%SZ}" for at in moments(chance))
        issue = {"id": next(ids), "url": f"{api}/issues/{number}", "number": number, "body": None}
        issue |= {"title": "It leaks", "state": "open", "user": {"login": "ada"}, "labels": []}
        issue["updated_at"], own = next(times), []
        if is_pull_request := number % 7 == 0:
            issue["pull_request"] = {"url": f"{api}/pulls/{number}"}
        else:
            issues[issue["id"]] = issue
            emit("issues", "opened", issue)
        for step in range(chance.randint(2, 7)):
            issue["updated_at"] = now = next(times)
            action = chance.choice(["labeled", "closed", "created", "created", "edited", "deleted"])
            if action in ("labeled", "closed") and not is_pull_request:
                issue["labels"] = [*issue["labels"], {"name": f"label-{step}"}]
                issue["state"] = "closed" if action == "closed" else "open"
                emit("issues", action, issue)
                continue
            if action not in ("edited", "deleted") or not own:
                action = "created"
                own.append({"id": next(ids), "issue_url": issue["url"], "user": {"login": "bo"}})
            comment = own.pop() if action == "deleted" else own[-1]
            if action != "deleted":
                comment |= {"body": f"Step {step}", "updated_at": now}
            emit("issue_comment", action, issue, comment=comment)
        comments |= {} if is_pull_request else {comment["id"]: comment for comment in own}
        if number % 5 == 0:
            for comment in own:  # GitHub says nothing of these
                del comments[comment["id"]]
            emit("issues", chance.choice(["deleted", "transferred"]), issues.pop(issue["id"]))
    ping = {"zen": "Keep it simple.", "hook_id": 1}
    requests.append((None, *signed(ping, "ping", X_GitHub_Event="ping")))
    return SimpleNamespace(requests=requests, issues=issues, comments=comments)


def in_sync(index, rows):
    Path("rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return reconcile(index, "rows.jsonl").remaining == 0


@pytest.mark.parametrize("seed", [1, 2])
def test_github_issues_and_comments(run, seed):
    documents, source = run(GITHUB), github_history(chance := random.Random(seed))
    deliver("github", source.requests, chance)

    def expected(row, *fields):
        return {name: row[name] for name in ("id", "body", "updated_at", *fields)} | {
            "author": row["user"]["login"]
        }

    assert documents("issues") == {
        str(id): expected(issue, "url", "number", "title", "state")
        | {"labels": [label["name"] for label in issue["labels"]]}
        for id, issue in source.issues.items()
    }
    issue_ids = {issue["url"]: id for id, issue in source.issues.items()}
    comments = {
        str(id): expected(comment, "issue_url") | {"issue_id": issue_ids[comment["issue_url"]]}
        for id, comment in source.comments.items()
    }
    assert documents("comments") == comments
    assert in_sync("issues", source.issues.values())
    assert in_sync("comments", comments.values())


def test_the_readme_keeps_an_issue_whose_comment_is_deleted(run):
    documents, source = run(README), github_history(chance := random.Random(3))
    deliver("github", source.requests, chance)
    found = {int(id): (it["state"], it["labels"]) for id, it in documents("issues").items()}
    assert found == {id: (it["state"], it["labels"]) for id, it in source.issues.items()}


@pytest.mark.parametrize("seed", [1, 2])
def test_shopify_products_from_several_shops(run, seed):
    documents, chance = run(SHOPIFY), random.Random(seed)
    requests, products = [], {}

    def emit(shop, topic, at, product):
        body = json.dumps(product).encode()
        signature = base64.b64encode(hmac.digest(SECRET.encode(), body, "sha256")).decode()
        headers = {
            "Content-Type": "application/json",
            "X-Shopify-Hmac-Sha256": signature,
            "X-Shopify-Topic": topic,
            "X-Shopify-Shop-Domain": shop,
            "X-Shopify-Webhook-Id": str(uuid4()),
            "X-Shopify-Triggered-At": f"{at:%Y-%m-%dT%H:%M:%S.%f}123Z",
        }
        requests.append(((shop, product["id"], product.get("updated_at")), headers, body))

    for shop, hours in ("east.myshopify.com", -5), ("west.myshopify.com", 9):
        for id in range(8_000_000_000_000, 8_000_000_000_012):
            times, zone = moments(chance), timezone(timedelta(hours=hours))
            for step in range(chance.randint(1, 5)):
                at, variants = next(times), [{"sku": f"K-{step}", "price": f"{step}.50"}]
                product = {"id": id, "title": f"{shop} {step}", "status": "active"}
                product["updated_at"] = at.astimezone(zone).isoformat(timespec="seconds")
                products[f"{shop}/{id}"] = product | {"shop": shop, "variants": variants}
                product |= {"body_html": "<p>Hot</p>", "variants": [variants[0] | {"grams": 900}]}
                emit(shop, "products/update" if step else "products/create", at, product)
            if chance.random() < 0.3:
                emit(shop, "products/delete", next(times), {"id": id})
                del products[f"{shop}/{id}"]
        emit(shop, "app/uninstalled", START, {"id": 1})
    deliver("shopify", requests, chance)

    assert documents("products") == products
    assert in_sync("products", products.values())


@pytest.mark.parametrize("seed", [1, 2])
def test_stripe_subscriptions(run, receiver, monkeypatch, seed):
    chance, requests, subscriptions = random.Random(seed), [], {}

    def emit(type, at, object):
        event = {"id": f"evt_{uuid4().hex}", "object": "event", "type": type}
        event |= {"created": int(at.timestamp()), "data": {"object": deepcopy(object)}}
        body, now = json.dumps(event).encode(), int(time.time())
        signature = hmac.new(SECRET.encode(), b"%d.%s" % (now, body), "sha256").hexdigest()
        requests.append((None, {"Stripe-Signature": f"t={now},v1={signature}"}, body))

    for number in range(20):
        times, id = moments(chance), f"sub_{number}"
        it = {"id": id, "object": "subscription", "customer": f"cus_{number}", "created": 1}
        for step in range(chance.randint(1, 5)):
            it["status"] = chance.choice(["active", "past_due"]) if step else "incomplete"
            it["cancel_at_period_end"] = chance.random() < 0.5
            it["items"] = {"object": "list", "data": [{"price": {"id": f"price_{step}"}}]}
            emit(f"customer.subscription.{'updated' if step else 'created'}", next(times), it)
        if chance.random() < 0.3:
            it["status"] = "canceled"
            emit("customer.subscription.deleted", next(times), it)
        else:
            fields = {
                name: it[name] for name in ("id", "customer", "status", "cancel_at_period_end")
            }
            subscriptions[id] = fields | {"prices": [f"price_{step}"]}
        receiver.script(f"/v1/subscriptions/{id}", Reply(body=json.dumps(it)))
    emit("invoice.paid", START, {"id": "in_1", "object": "invoice"})
    Path("billing.py").write_text(rehost(FETCH, receiver.url()))
    monkeypatch.setenv("STRIPE_API_KEY", "rk_test")
    documents = run(STRIPE)
    deliver("stripe", requests, chance)

    assert documents("subscriptions") == subscriptions
    assert receiver.requests, "no two changes shared a second"
