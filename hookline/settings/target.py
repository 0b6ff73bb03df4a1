"""What destinations and senders have in common: how their events are tried, and who owns them."""

from pydantic import Field

from hookline.settings.values import Duration, Rate, Section


class Target(Section):
    policy: str = Field("default", description="The name of its retry policy.")
    timeout: Duration = Field(15, gt=0, description="The wall-clock limit of one attempt.")
    concurrency: int = Field(
        100, ge=1, le=10**9, description="Attempts in flight, across all workers."
    )
    rate_limit: Rate | None = Field(None, description='Attempts across all workers: "50/s".')
    breaker: bool = Field(True, description="Hold events after 20 transient failures in a row.")
    max_backlog: int = Field(
        2_000_000, ge=1, le=10**9, description="Pending events before more are refused."
    )
    auto_replay: int = Field(
        0, ge=0, le=10, description="Times an out-of-budget dead letter is replayed on recovery."
    )
    owner: str | None = Field(None, description="Who its pages name.")
