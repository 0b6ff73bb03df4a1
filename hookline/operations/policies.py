"""Previewing a retry policy: its schedule, and how long a failure can go without a page."""

import msgspec

from hookline import settings
from hookline.destinations.lookup import destination_named, policy_for
from hookline.destinations.policies import policy_named
from hookline.errors import NotFound
from hookline.ledger import LaneId
from hookline.pipeline.decide import schedule, worst_case
from hookline.pipeline.spelling import nearest
from hookline.pipeline.urls import parse_url
from hookline.settings import Policy, Target


class Step(msgspec.Struct):
    """One attempt. Each pair is the least and the most seconds, with no Retry-After."""

    attempt: int
    wait: tuple[float, float]
    #: Counted from when the event fell due. The latest start assumes that every attempt timed out.
    starts: tuple[float, float]


class PolicyPreview(msgspec.Struct, kw_only=True):
    """Times are seconds. They assume that workers keep up, and that the pager answers."""

    policy: str
    #: The destination or sender whose timeout and breaker were used, if one was named.
    destination: str | None
    max_attempts: int
    max_elapsed: float
    max_retry_after: float
    timeout: float
    group_wait: float
    schedule: list[Step]
    #: If every attempt times out.
    page_after_timeouts: float
    #: If the receiver also asks for the longest waits, or a breaker holds events to the deadline.
    worst_case: float
    deadline: float | None
    fits: bool | None


def preview_policy(
    name: str = "default", *, timeout: float | None = None, deadline: float | None = None
) -> PolicyPreview:
    """`name` is a policy, a destination, a sender or a URL. `deadline` is the time to page by."""
    now = settings.current()
    if "://" in name:
        return preview_target(now.urls, parse_url(name).origin, timeout, deadline)
    target = now.destinations.get(name) or (now.senders | now.routes).get(LaneId.parse(name).name)
    # A policy that is named after its destination must not hide that destination's timeout.
    if name in now.policies and not (target and target.policy == name):
        return preview_target(Target(policy=name), None, timeout, deadline)
    if target := target or destination_named(name):
        return preview_target(target, name, timeout, deadline)
    if policy_named(name):  # it has left the settings, but may still be in use
        return preview_target(Target(policy=name), None, timeout, deadline)
    near = nearest(name, [*now.policies, *now.destinations, *now.senders, *now.routes])
    hint = f"the nearest is {near!r}" if near else f"see {settings.settings_path()}"
    raise NotFound(f"there is no policy, destination or sender {name[:100]!r}; {hint}")


def preview_target(
    target: Target, name: str | None, timeout: float | None = None, deadline: float | None = None
) -> PolicyPreview:
    now = settings.current()
    policy, group_wait = policy_for(target), now.paging.group_wait
    timeout = target.timeout if timeout is None else timeout
    steps = _steps(policy, timeout)
    # Held events spend no attempts, so only the deadline is sure to end them.
    can_be_held = target.breaker and policy.max_attempts > 1
    longest = policy.max_elapsed + timeout if can_be_held else worst_case(policy, timeout)
    return PolicyPreview(
        policy=target.policy,
        destination=name,
        max_attempts=policy.max_attempts,
        max_elapsed=policy.max_elapsed,
        max_retry_after=policy.max_retry_after,
        timeout=timeout,
        group_wait=group_wait,
        schedule=steps,
        page_after_timeouts=steps[-1].starts[1] + timeout + group_wait,
        worst_case=longest + group_wait,
        deadline=deadline,
        fits=None if deadline is None else longest + group_wait <= deadline,
    )


def _steps(policy: Policy, timeout: float) -> list[Step]:
    """Only the attempts that can start before the deadline."""
    steps, end = [Step(1, (0.0, 0.0), (0.0, 0.0))], policy.max_elapsed
    for shortest, longest in schedule(policy):
        earliest, latest = steps[-1].starts
        if earliest >= end:
            break
        wait = min(shortest, end - earliest), min(longest, end - earliest)
        starts = min(earliest + shortest, end), min(latest + timeout + longest, end)
        steps.append(Step(len(steps) + 1, wait, starts))
    return steps
