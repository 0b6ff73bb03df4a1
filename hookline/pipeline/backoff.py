"""How long a delivery waits between attempts."""

from hookline.settings.policy import Policy


def backoff_range(policy: Policy, attempt: int) -> tuple[float, float]:
    """The shortest and longest wait after an attempt, counted from 1."""
    if policy.schedule:
        step = policy.schedule[min(attempt, len(policy.schedule)) - 1]
    else:
        step = policy.base_delay * 2.0 ** min(attempt - 1, 200)
    cap = policy.max_delay
    if step < cap:
        return step, min(step + policy.jitter.of(step), cap)
    # Were they all to wait exactly the cap, events that failed together would return together.
    return max(cap - policy.jitter.of(cap), cap / 2), cap


def backoff(policy: Policy, attempt: int, chance: float) -> float:
    shortest, longest = backoff_range(policy, attempt)
    return shortest + (longest - shortest) * chance


def hinted_wait(policy: Policy, retry_after: float, chance: float) -> float:
    """The wait that a Retry-After asks for. Jitter only adds: to come early is to be refused."""
    wait = min(retry_after, policy.max_retry_after)
    return wait + policy.jitter.of(wait) * chance


def schedule(policy: Policy) -> list[tuple[float, float]]:
    """The shortest and longest wait after each attempt but the last, before the deadline's cut."""
    return [backoff_range(policy, attempt) for attempt in range(1, policy.max_attempts)]


def worst_case(policy: Policy, timeout: float) -> float:
    """The most seconds from due to dead, if every attempt starts on time."""
    longest_hint = hinted_wait(policy, policy.max_retry_after, 1)
    waits = sum(max(longest, longest_hint) for _, longest in schedule(policy))
    return min(waits + policy.max_attempts * timeout, policy.max_elapsed + timeout)
