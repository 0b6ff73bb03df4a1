"""[paging]: who is paged, and how."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from hookline.settings.code import FunctionName
from hookline.settings.values import Duration, Secret, Section


class Pagers(Section):
    """A set of pagers. A page goes to every one that is set."""

    sentry_dsn: Secret | None = Field(None, description="Page through this Sentry project.")
    pagerduty_key: Secret | None = Field(None, description="A PagerDuty Events v2 integration key.")
    pagerduty_url: Secret | None = Field(
        None, description="The Events v2 endpoint. Unset: that of [paging], else the US region's."
    )
    slack_url: Secret | None = Field(None, description="The URL of a Slack incoming webhook.")
    callable: FunctionName | None = Field(
        None, description='A function of (page, action): "module:name".'
    )
    proxy: Secret | None = Field(
        None, description="The URL of an HTTP proxy for the pagers. Unset: that of [paging]."
    )
    ca_file: Path | None = Field(
        None, description="The CA bundle to trust in place of the usual. Unset: that of [paging]."
    )

    @property
    def pager_keys(self) -> list[str]:
        """The keys that are set and each turn a pager on."""
        keys = ("sentry_dsn", "pagerduty_key", "slack_url", "callable")
        return [key for key in keys if getattr(self, key)]


class OwnerPagers(Pagers):
    """[paging.owners.NAME]: the pagers that replace those of [paging] for one owner."""

    @model_validator(mode="after")
    def _check_someone_is_paged(self) -> Self:
        if not self.pager_keys:
            raise ValueError(
                "this owner has no pager; set sentry_dsn, pagerduty_key, slack_url or callable, "
                "or remove the table to use the pagers of [paging]"
            )
        return self


class Paging(Pagers):
    owner: str = Field("on-call", description="The owner of whatever names none.")
    owners: dict[str, OwnerPagers] = Field({}, description="Owners with pagers of their own.")
    group_wait: Duration = Field(10, description="How long an incident gathers before its page.")
    console_url: str | None = Field(None, description="The console's address, for links in pages.")
    heartbeat_url: Secret | None = Field(None, description="A URL that healthy workers GET.")
