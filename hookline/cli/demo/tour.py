"""The demo's story. Every number in it is read from the ledger, the pager or the receivers."""

import io
import shlex
from contextlib import redirect_stdout

from hookline import operations
from hookline.cli import main
from hookline.cli.demo import pager
from hookline.cli.demo.deployment import Deployment, start_deployment
from hookline.cli.demo.receivers import BEHAVIOURS, BROKEN
from hookline.cli.demo.screen import Screen
from hookline.paging.page import Page
from hookline.paging.wording import counted
from hookline.sending.enqueue import send_many

JOB = "nightly_export"
BATCHES = 25


def tour() -> None:
    screen = Screen()
    screen.say("[bold]Hookline[/] retries only what can recover, and pages once.")
    screen.say(
        "[dim]This tour runs a real Redis, Celery worker and receivers in a temporary folder."
    )
    with start_deployment() as running:
        screen.wait(running, "Starting the worker", lambda: operations.status().workers)
        _export(screen, running)
        page = _page(screen, running)
        _repair(screen, running, page)
        _account(screen, running)
    screen.say("\n[bold]Your turn.[/] Run [cyan]hookline up[/], and in the same folder:\n")
    screen.note("[cyan]from hookline import send_webhook")
    screen.note('[cyan]send_webhook.delay("https://your.app/hooks", {"rows": 48211})')
    screen.say("\nTo give a customer a portal for their own endpoints, send them to this link:\n")
    screen.note("[cyan]import hookline")
    screen.note('[cyan]hookline.tenant("acme").portal_url()')


def _export(screen: Screen, running: Deployment) -> None:
    screen.heading(
        f"A nightly export sends {BATCHES} events to each of {len(BEHAVIOURS)} receivers"
    )
    send_many(
        {
            "destination": name,
            "payload": {"table": "invoices", "batch": batch},
            "event_id": f"{name}-batch-{batch:02}",
            "source_job": JOB,
        }
        for batch in range(1, BATCHES + 1)
        for name in BEHAVIOURS
    )
    screen.follow(running, list(BEHAVIOURS))
    screen.note("A [yellow]503[/] or a [yellow]hang-up[/] is retried, with the same event id.")
    screen.note("A [yellow]429[/] slows that one destination, and Retry-After is obeyed.")
    screen.note("A [red]401[/] cannot recover, so those events are kept as dead letters.")
    screen.pause(2)


def _page(screen: Screen, running: Deployment) -> Page:
    screen.wait(running, "Waiting for the page", lambda: pager.pages("trigger"))
    pages = pager.pages("trigger")
    failed = sum(request.status != 200 for request in running.receivers.requests)
    screen.heading(f"{failed} requests failed, and on-call gets {counted(len(pages), 'page')}")
    screen.say()
    for page in pages:
        screen.page(page)
    screen.pause(3)
    return pages[0]


def _repair(screen: Screen, running: Deployment, page: Page) -> None:
    screen.heading(f"The {BROKEN} team restores the key, and on-call runs the page's command")
    running.receivers.repair()
    screen.say(f"\n  [dim]$[/] [bold]{page.command} --yes")
    with redirect_stdout(io.StringIO()) as printed:
        main([*shlex.split(page.command)[1:], "--yes"], standalone_mode=False)
    screen.note(printed.getvalue().strip())
    screen.follow(running, [BROKEN])
    screen.wait(running, "Waiting for the incident to resolve", lambda: pager.pages("resolve"))
    screen.note(f"Incident {page.id} has [green]resolved[/] itself, and the pager was told.")
    screen.pause(1)


def _account(screen: Screen, running: Deployment) -> None:
    counts, effects = operations.job_counts(JOB), running.receivers.effects
    screen.heading("The books balance")
    screen.say()
    screen.note(
        f"{counts.accepted} accepted = [green]{counts.delivered} delivered[/] + "
        f"{counts.pending} pending + {counts.dead} dead + {counts.discarded} discarded"
    )
    screen.note(
        f"The receivers saw {len(running.receivers.requests)} requests and, going by "
        f"Idempotency-Key, acted {effects.total()} times."
    )
    screen.note(f"On-call got {counted(len(pager.pages('trigger')), 'page')}.")
