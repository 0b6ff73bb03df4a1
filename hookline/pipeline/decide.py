"""What becomes of a delivery after an attempt, and how long it waits for the next one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from hookline.pipeline.outcome import SHORTAGE, SUCCESS, Outcome, StatusClass

OUT_OF_BUDGET = "budget"


class Jitter(Protocol):
    def of(self, wait: float) -> float:
        """The most seconds that are added to this wait."""


class Policy(Protocol):
    """What the rules read of a retry policy. settings/policy.py describes each field."""

    @property
    def max_attempts(self) -> int: ...
    @property
    def max_elapsed(self) -> float: ...
    @property
    def base_delay(self) -> float: ...
    @property
    def max_delay(self) -> float: ...
    @property
    def max_retry_after(self) -> float: ...
    @property
    def schedule(self) -> Sequence[float]: ...
    @property
    def jitter(self) -> Jitter: ...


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
_DELIVERED = Delivered()


def decide(
    outcome: Outcome, policy: Policy, *, attempt: int, elapsed: float, chance: float
) -> Decision:
    """`attempt` counts from 1 within this budget, and `chance` is a random number in [0, 1).

    `elapsed` is the seconds from when the delivery's trouble began to the end of this attempt.
    """
    if outcome.status_class is SUCCESS:
        return _DELIVERED
    if not outcome.status_class.transient:
        return Dead(_cause(outcome))
    if outcome.reason == SHORTAGE:
        return Retry(1 + chance)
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
    # Wait at least the backoff before the last attempt, so that short Retry-After values cannot use
    # up the budget in seconds. Do the same in an outage, which spends no attempts and would
    # otherwise retry in a busy loop.
    return max(hint, step) if attempt + 1 >= policy.max_attempts or outcome.outage else hint


def backoff_range(policy: Policy, attempt: int) -> tuple[float, float]:
    """The shortest and longest wait after an attempt, counted from 1."""
    if policy.schedule:
        step = policy.schedule[min(attempt, len(policy.schedule)) - 1]
    else:
        step = policy.base_delay * 2.0 ** min(attempt - 1, 200)
    cap = policy.max_delay
    if step < cap:
        return step, min(step + policy.jitter.of(step), cap)
    # Jitter goes below the cap, or events that failed together would all be retried together.
    return max(cap - policy.jitter.of(cap), cap / 2), cap


def backoff(policy: Policy, attempt: int, chance: float) -> float:
    shortest, longest = backoff_range(policy, attempt)
    return shortest + (longest - shortest) * chance


def hinted_wait(policy: Policy, retry_after: float, chance: float) -> float:
    """The wait that a Retry-After asks for. Jitter only adds, as an early retry is refused."""
    wait = min(retry_after, policy.max_retry_after)
    return wait + policy.jitter.of(wait) * chance


def schedule(policy: Policy) -> list[tuple[float, float]]:
    """The shortest and longest wait after each attempt but the last, ignoring the deadline."""
    return [backoff_range(policy, attempt) for attempt in range(1, policy.max_attempts)]


def worst_case(policy: Policy, timeout: float) -> float:
    """The most seconds from the first attempt to dead, if every attempt starts on time."""
    longest_hint = hinted_wait(policy, policy.max_retry_after, 1)
    waits = sum(max(longest, longest_hint) for _, longest in schedule(policy))
    return min(waits + policy.max_attempts * timeout, policy.max_elapsed + timeout)
