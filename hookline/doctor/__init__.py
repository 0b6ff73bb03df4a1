"""The checks of `hookline doctor`. None of them uses CONFIG, which a managed Redis may forbid."""

from collections.abc import Callable, Iterable, Iterator

from hookline import settings
from hookline.doctor import (
    archive_checks,
    cdc_checks,
    deployment_checks,
    index_checks,
    memory_checks,
    outbox_checks,
    running_checks,
    settings_checks,
)
from hookline.doctor.finding import Finding
from hookline.errors import HooklineError, SettingsError, StoreUnavailable
from hookline.ledger import new_token
from hookline.ledger.audit import this_user
from hookline.ledger.records import Alarm
from hookline.pipeline.spelling import nearest

Check = Callable[[], Iterable[Finding]]

CHECKS: list[Check] = [
    settings_checks.secrets,
    settings_checks.functions,
    settings_checks.policies,
    settings_checks.pagers,
    running_checks.redis,
    memory_checks.findings,
    running_checks.workers,
    deployment_checks.findings,
    running_checks.backlog,
    running_checks.pages,
    archive_checks.findings,
    outbox_checks.findings,
    index_checks.findings,
    cdc_checks.findings,
]


def findings() -> list[Finding]:
    """Runs every check. One that cannot run is a finding too, and does not stop the rest."""
    try:
        settings.current()
    except SettingsError as error:
        return [Finding("settings", "problem", n, "Correct it.") for n in str(error).splitlines()]
    path = settings.settings_path()
    source = str(path) if path.exists() else f"there is no {path}, so the defaults hold"
    found = [Finding("settings", "ok", source)]
    for check in CHECKS:
        found += _run(check)
    return list(dict.fromkeys(found))


def _run(check: Check) -> Iterator[Finding]:
    try:
        yield from check()
    except StoreUnavailable as error:
        yield Finding("redis", "problem", str(error), "Check redis_url, and that Redis is up.")
    except HooklineError as error:
        yield Finding("settings", "problem", str(error), "Correct it.")


def send_test_page(owner: str | None = None, *, actor: str | None = None) -> Finding:
    """Pages `owner`, or the default one, for real. It needs neither Redis nor a worker."""
    from hookline.paging.terminal import terminal_hook  # the pagers are slow to import

    who = actor or this_user()
    try:
        if owner is not None and owner not in (owners := _owners()):
            # Otherwise the page would go to the default pagers, and look like a successful test.
            hint = f"; the nearest is {near!r}" if (near := nearest(owner, sorted(owners))) else ""
            why = f"there is no owner {owner[:100]!r}{hint}"
            return Finding("test page", "problem", why, "Name an owner from the settings.")
        pagers = terminal_hook(Alarm("test", f"sent by {who}", new_token(), owner))
    except HooklineError as error:
        return Finding("test page", "problem", str(error), "Correct that pager in [paging].")
    if pagers == ["log"]:
        return Finding("test page", "problem", "it went only to the log", settings_checks.ADD_PAGER)
    return Finding("test page", "ok", f"accepted by {', '.join(pagers)}; see that it arrives")


def _owners() -> set[str]:
    now = settings.current()
    targets = [now.urls, *now.destinations.values(), *now.routes.values()]
    named = [target.owner for target in targets] + [index.owner for index in now.indexes.values()]
    return {now.paging.owner, *now.paging.owners, *filter(None, named)}
