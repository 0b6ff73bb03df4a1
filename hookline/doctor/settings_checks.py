"""Doctor's checks of the settings, as this process sees them."""

from collections.abc import Iterator

from hookline import settings
from hookline.doctor.finding import Finding
from hookline.errors import SettingsError
from hookline.operations.policies import preview_target
from hookline.paging.wording import abbreviated
from hookline.settings import Target, check_secrets
from hookline.settings.functions import load_function
from hookline.settings.route import table_of
from hookline.settings.values import format_duration

ADD_PAGER = "Set sentry_dsn, pagerduty_key, slack_url or callable in [paging]."


def secrets() -> Iterator[Finding]:
    now = settings.current()
    problems = check_secrets(now)
    for problem in problems:
        yield Finding("secrets", "problem", problem, "Correct it where the workers run.")
    if not problems:
        yield Finding("secrets", "ok", "every secret, URL and certificate can be read")
    if unsigned := [name for name, d in now.destinations.items() if not d.secrets]:
        yield Finding(
            "secrets",
            "warning",
            f"requests to {abbreviated(unsigned)} are not signed",
            "Set `secrets` on the destination, so that its receiver can verify them.",
        )


def functions() -> Iterator[Finding]:
    now = settings.current()
    named = {f"{table_of(name)}.handler": route.handler for name, route in now.routes.items()}
    named |= {f"paging.owners.{name}.callable": p.callable for name, p in now.paging.owners.items()}
    named |= {f"senders.{name}.verify": sender.verify for name, sender in now.senders.items()}
    named |= {f"destinations.{name}.transform": d.transform for name, d in now.destinations.items()}
    named["paging.callable"] = now.paging.callable
    fix = "Correct the name or the module, which is installed or lies beside the settings file."
    for setting, name in named.items():
        if name is None:
            continue
        try:
            load_function(name, setting)
        except SettingsError as error:
            yield Finding("functions", "problem", str(error), fix)
        except (Exception, SystemExit) as error:  # its text may hold a secret
            summary = f"{setting} names {name}, whose import raises {type(error).__name__}"
            yield Finding("functions", "problem", summary, fix)
        else:
            yield Finding("functions", "ok", f"{name} can be imported")


def policies() -> Iterator[Finding]:
    now = settings.current()
    targets: list[Target] = [now.urls, *now.destinations.values(), *now.routes.values()]
    slowest = {target.policy: target for target in sorted(targets, key=lambda t: t.timeout)}
    for name, target in sorted(slowest.items()):
        preview = preview_target(target, None)
        if (fitting := len(preview.schedule)) < preview.max_attempts:
            yield Finding(
                "policies",
                "warning",
                f"{name} allows {preview.max_attempts} attempts, but its deadline "
                f"of {format_duration(preview.max_elapsed)} leaves room for {fitting}",
                f"Raise max_elapsed or shorten the waits; see `hookline policy {name}`.",
            )
        else:
            within = format_duration(preview.worst_case)
            yield Finding("policies", "ok", f"{name} pages within {within} of falling due")


def pagers() -> Iterator[Finding]:
    if chosen := settings.current().paging.pager_keys:
        yield Finding("paging", "ok", f"pages go through {', '.join(chosen)}")
    else:
        summary = "[paging] has no pager, so its pages are only lines in a worker's log"
        yield Finding("paging", "warning", summary, ADD_PAGER)
