"""The terminal hook: the only code that pages."""

from collections.abc import Callable, Collection
from functools import lru_cache, partial

import msgspec

from hookline import settings
from hookline.errors import HooklineError
from hookline.isolation import refuse_if_isolated
from hookline.ledger import current_ledger
from hookline.ledger.records import Alarm, Incident
from hookline.paging.compose import compose
from hookline.paging.owners import owner_of_incident
from hookline.paging.page import Page
from hookline.paging.pagers import PagerError, pagers_for
from hookline.paging.storms import trim_to_one_page


class PageNotAccepted(HooklineError):
    """A pager did not take the page. Calling the hook again sends it only to those that did not."""

    retry_after = 0.0


def terminal_hook(subject: Incident | Alarm, *, resolve: bool = False) -> list[str]:
    """Pages about `subject`, or says that it is over. Returns the pagers that accepted just now."""
    refuse_if_isolated("a pager")
    if isinstance(subject, Alarm):
        told = _pagers_that_accepted(subject, resolve)
        return _send(compose(subject), resolve, told, told.add)

    accepted = _page_incident(subject, resolve)
    if resolve:
        current_ledger().incidents.leave_storm(subject.id)
    return accepted


def _page_incident(subject: Incident, resolve: bool) -> list[str]:
    incidents = current_ledger().incidents
    if resolve:
        incidents.expire_page(subject.id)
    stored = incidents.page(subject.id)
    if stored.page is None if resolve else subject.resolved_at:
        return []  # it was over before anyone had been told
    if stored.page and (resolve or stored.paged or stored.resolved):
        page = msgspec.json.decode(stored.page, type=Page)
    elif due := _incident_to_page(subject, is_first_try=stored.page is None):
        # Until a pager accepts the page, it is composed again from the incident's latest state.
        page = compose(due)
        incidents.save_page(subject.id, msgspec.json.encode(page))
    else:
        return []
    if resolve and page.id != subject.id and _has_come_back(subject):
        return []  # both pages have one key, so this would resolve the later page too
    remember = partial(incidents.mark_page_accepted, subject.id, resolve=resolve)
    return _send(page, resolve, stored.resolved if resolve else stored.paged, remember)


def _incident_to_page(incident: Incident, *, is_first_try: bool) -> Incident | None:
    """The incident as its page is to describe it, or None if a storm's page covers it."""
    incidents, owner = current_ledger().incidents, owner_of_incident(incident)
    if incident.is_storm:
        if wait := incidents.seal(incident.id, owner):
            early = PageNotAccepted(f"the follow-up page for {owner} is not due yet")
            early.retry_after = wait
            raise early
        trim_to_one_page(incidents.get(incident.id) or incident, owner)
        storm = incidents.get(incident.id)
        return storm if storm and storm.open else None
    # Conditions of the whole deployment are few, and each keeps a page of its own.
    if incident.subject and is_first_try and incidents.joins_storm(incident.id, owner):
        return None
    return incident


def _has_come_back(condition: Incident) -> bool:
    """Whether a later incident of a deployment-wide condition has a page of its own."""
    incidents = current_ledger().incidents
    later = [i.id for i in incidents.current(condition.cause) if not i.subject]
    return any(stored.page for stored in incidents.pages(later))


@lru_cache(maxsize=1)
def _pagers_that_accepted(alarm: Alarm, resolve: bool) -> set[str]:
    """The pagers that have accepted the latest alarm, kept in memory as Redis may be down."""
    return set()


def _send(
    page: Page, resolve: bool, done: Collection[str], remember: Callable[[str], object]
) -> list[str]:
    accepted, errors = [], []
    for pager in pagers_for(settings.current().paging, page.owner):
        if pager.name not in done:
            try:
                (pager.resolve if resolve else pager.trigger)(page)
            except PagerError as error:
                errors.append(error)
            else:
                remember(pager.name)
                accepted.append(pager.name)
    if errors:
        refusal = PageNotAccepted(
            f"could not page «{page.title()}»: " + "; ".join(map(str, errors))
        )
        refusal.retry_after = max(error.retry_after or 0 for error in errors)
        raise refusal
    return accepted
