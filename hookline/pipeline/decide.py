"""What becomes of a delivery after an attempt."""

from dataclasses import dataclass

from hookline.pipeline.backoff import backoff, hinted_wait
from hookline.pipeline.outcome import Outcome, StatusClass
from hookline.settings.policy import Policy

OUT_OF_BUDGET = "budget"


@dataclass(frozen=True, slots=True)
class Delivered:
    pass


@dataclass(frozen=True, slots=True)
class Retry:
    #: Seconds.
    wait: float


@dataclass(frozen=True, slots=True)
class Dead:
    #: "auth", "contract:<status or reason>", "review" or "budget". Incidents are grouped by it.
    cause: str


Decision = Delivered | Retry | Dead


def decide(
    outcome: Outcome, policy: Policy, *, attempt: int, elapsed: float, chance: float
) -> Decision:
    """`attempt` counts from 1 within this budget, and `chance` is a random number in [0, 1).

    `elapsed` is the seconds from when the delivery first fell due to the end of this attempt.
    """
    if outcome.status_class is StatusClass.SUCCESS:
        return Delivered()
    if not outcome.status_class.transient:
        return Dead(_cause(outcome))
    time_left = policy.max_elapsed - elapsed
    if time_left <= 0 or (attempt >= policy.max_attempts and not outcome.outage):
        return Dead(OUT_OF_BUDGET)
    return Retry(min(_wait(outcome, policy, attempt, chance), time_left))


def hold_for(outcome: Outcome, policy: Policy) -> float:
    """The seconds for which this outcome holds back every event of its destination."""
    if outcome.status_class is not StatusClass.THROTTLED:
        return 0.0
    return min(outcome.retry_after_seconds or 0.0, policy.max_retry_after)


def _cause(outcome: Outcome) -> str:
    if outcome.status_class is StatusClass.CONTRACT:
        return f"contract:{outcome.status or outcome.reason or 'rejected'}"
    return outcome.status_class.value


def _wait(outcome: Outcome, policy: Policy, attempt: int, chance: float) -> float:
    step = backoff(policy, attempt, chance)
    if outcome.retry_after_seconds is None:
        return step
    hint = hinted_wait(policy, outcome.retry_after_seconds, chance)
    # Short hints must not spend the whole budget in seconds, nor spin where none is spent.
    return max(hint, step) if attempt + 1 >= policy.max_attempts or outcome.outage else hint
