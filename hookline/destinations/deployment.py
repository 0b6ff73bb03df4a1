"""Keeping the processes of one deployment out of another's ledger."""

from collections.abc import Collection
from functools import lru_cache
from pkgutil import resolve_name

from hookline import settings
from hookline.destinations import lookup
from hookline.destinations.policies import remember_policy
from hookline.errors import StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.connect import is_ready
from hookline.settings import Settings
from hookline.settings.load import guards
from hookline.settings.outline import outline
from hookline.settings.paths import private_folder, private_redis_url

_CONNECTION = {("redis_url",), ("key_prefix",), ("environment",)}


def bind(*, replace: bool = False) -> None:
    """Binds the ledger to this environment and records the settings, unless another one has it."""
    now, deployment = settings.current(), current_ledger().deployment
    if deployment.bind(now.environment, replace=replace) == now.environment:
        # Recording the outline accepts its destination names for good. A worker that sends no
        # webhooks has not checked those names, so check them here.
        if replace or not _objection_to_names(now.destinations):
            deployment.set_outline(outline(now))
        for name in now.policies:
            remember_policy(name)


def objection_to_worker() -> str | None:
    """Why a worker with this process's settings would harm the ledger's events, with the fix."""
    now, deployment = settings.current(), current_ledger().deployment
    if objection := deployment.objection_to(now.environment):
        return objection
    own, path = outline(now), settings.settings_path()
    missing = deployment.outline() - own - _CONNECTION
    if path.exists():  # then a top-level key has been taken out on purpose
        missing = frozenset(key for key in missing if len(key) > 1)
    if missing and not any(len(key) > 1 for key in own):
        lack = f"{path} has no tables" if path.exists() else f"there is no {path}"
        return (
            f"{lack}, but the deployment on this Redis sets {'.'.join(min(missing))}; "
            "start it beside the settings file or set HOOKLINE_CONFIG, or, if those settings are "
            "gone for good, run `hookline adopt`"
        )
    return _objection_to_names(now.destinations)


def _objection_to_names(names: Collection[str]) -> str | None:
    """Why destinations of these names must not enter the settings file, with the fix.

    A destination in the file always has generation 1, so that jobs need no Redis to address it.
    It would therefore inherit the events of the first run-time destination that had its name.
    """
    ledger = current_ledger()
    for name in sorted(set(names) - ledger.deployment.destination_names()):
        # A name's first run-time destination can be moved into the file while it still exists.
        latest = ledger.destinations.latest_generation(name)
        if latest > 1 or (latest and not ledger.destinations.get(name)):
            return (
                f"destinations.{name} has the name of a run-time destination that was removed, "
                "and would inherit its dead letters and history; choose another name, or, if it "
                "is the same receiver, run `hookline adopt`"
            )
    return None


def _objection_to_change(old: Settings, new: Settings) -> str | None:
    """Checks new destination names in workers only, since only they would send inherited events."""
    added = new.destinations.keys() - old.destinations.keys()
    try:
        sends = "destinations" in lookup.needed_sections
        return _objection_to_names(added) if added and sends else None
    except StoreUnavailable as error:
        return f"its new destinations cannot be checked: {error}"


guards.append(_objection_to_change)


def objection_to_redis_url(*, needs_archive: bool = True) -> str | None:
    """What it would strand in the private Redis, with the fix."""
    # By name, because finding that out may start the private Redis, which a higher layer runs.
    find = resolve_name("hookline.worker.left_behind:objection_to_leaving")
    objection: str | None = find(needs_archive=needs_archive)
    return objection


@lru_cache(maxsize=1)
def check_producer(now: Settings) -> None:
    """Raises StoreUnavailable if these settings lead to a ledger that is not the deployment's.

    A job often has no settings but `redis_url`, so one that names no environment is let in.
    """
    if "environment" in now.given and (
        objection := current_ledger().deployment.objection_to(now.environment)
    ):
        raise StoreUnavailable(objection)
    if not now.redis_url or not private_folder().exists():
        return
    if objection := objection_to_redis_url(needs_archive=False):
        raise StoreUnavailable(objection)
    if (
        current_ledger().deployment.environment() is None
        and now.redis_url.reveal() != private_redis_url()
        and is_ready(private_redis_url())
    ):
        raise StoreUnavailable(
            "redis_url leads to a Redis that no worker has used, while the private Redis in "
            f"{private_folder()} is running; take redis_url out, or restart `hookline up` with it"
        )
