"""[paging]: who is paged, and how."""

from pathlib import Path
from typing import Annotated

from msgspec import field

from hookline.settings.code import FunctionName
from hookline.settings.section import Section
from hookline.settings.values import Duration, Secret


class Pagers(Section, frozen=True, kw_only=True):
    """A set of pagers. A page goes to every one that is set."""

    sentry_dsn: Annotated[Secret | None, "Page through this Sentry project."] = None
    pagerduty_key: Annotated[Secret | None, "A PagerDuty Events v2 integration key."] = None
    pagerduty_url: Annotated[
        Secret | None, "The Events v2 endpoint. Unset: that of [paging], else the US region's."
    ] = None
    slack_url: Annotated[Secret | None, "The URL of a Slack incoming webhook."] = None
    callable: Annotated[FunctionName | None, 'A function of (page, action): "module:name".'] = None
    proxy: Annotated[
        Secret | None, "The URL of an HTTP proxy for the pagers. Unset: that of [paging]."
    ] = None
    ca_file: Annotated[
        Path | None, "The CA bundle to trust in place of the usual. Unset: that of [paging]."
    ] = None

    @property
    def pager_keys(self) -> list[str]:
        """The keys that are set and each turn a pager on."""
        keys = ("sentry_dsn", "pagerduty_key", "slack_url", "callable")
        return [key for key in keys if getattr(self, key)]


class OwnerPagers(Pagers, frozen=True, kw_only=True):
    """[paging.owners.NAME]: the pagers that replace those of [paging] for one owner."""

    def check(self) -> None:
        if not self.pager_keys:
            raise ValueError(
                "this owner has no pager; set sentry_dsn, pagerduty_key, slack_url or callable, "
                "or remove the table to use the pagers of [paging]"
            )


class Paging(Pagers, frozen=True, kw_only=True):
    owner: Annotated[str, "The owner of whatever names none."] = "on-call"
    owners: Annotated[dict[str, OwnerPagers], "Owners with pagers of their own."] = field(
        default_factory=dict
    )
    group_wait: Annotated[Duration, "How long an incident gathers before its page."] = 10
    console_url: Annotated[str | None, "The console's address, for links in pages."] = None
    heartbeat_url: Annotated[Secret | None, "A URL that healthy workers GET."] = None
