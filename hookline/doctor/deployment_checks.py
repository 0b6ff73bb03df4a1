"""Doctor's checks that these settings, the workers' and what Redis holds belong together."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator

from hookline import settings
from hookline.destinations.deployment import objection_to_redis_url, objection_to_worker
from hookline.destinations.registry import registry
from hookline.doctor.finding import Finding
from hookline.ledger import current_ledger
from hookline.paging.other_data import objection_to_other_data
from hookline.paging.wording import abbreviated
from hookline.settings.outline import section_digests


def findings() -> Iterator[Finding]:
    objections = objection_to_redis_url(), objection_to_other_data(), objection_to_worker()
    for objection in filter(None, objections):
        yield Finding.from_error("settings", objection)
    yield from _differing_workers()
    yield from _missing_policies()
    if unknown := sorted(map(str, current_ledger().deployment.unknown_lanes())):
        yield Finding(
            "settings",
            "problem",
            f"events wait for {abbreviated(unknown)}, which a worker's settings do not have",
            "Give every worker those settings, or run `hookline flush --untried NAME`.",
        )


def _differing_workers() -> Iterator[Finding]:
    ledger = current_ledger()
    reported = ledger.workers.settings_digests()
    workers: dict[str, dict[str, str]] = {
        name: json.loads(text)
        for name in ledger.workers.live(ledger.now())
        if (text := reported.get(name))
    }
    # For a section that cannot be read here, expect the value that most workers report.
    counts = Counter(each for digests in workers.values() for each in digests.items())
    expected = dict(each for each, _ in reversed(counts.most_common()))
    expected |= section_digests(settings.current())
    by_difference = defaultdict(list)
    for name, digests in workers.items():
        if sections := [section for section, it in digests.items() if it != expected[section]]:
            by_difference[", ".join(sections)].append(name)
    for difference, names in by_difference.items():
        yield Finding(
            "workers",
            "warning",
            f"the settings of {abbreviated(names)} differ from these in: {difference}",
            "Give every worker the same file and variables. A worker logs why it has not taken up "
            "a change.",
        )


def _missing_policies() -> Iterator[Finding]:
    users = defaultdict(list)
    for name, added in sorted(registry.latest().items()):
        users[added.fields.get("policy", "default")].append(name)
    for policy in sorted(users.keys() - settings.current().policies.keys()):
        is_remembered = current_ledger().deployment.policy(policy)
        used = "its last definition" if is_remembered else "the default policy"
        yield Finding(
            "policies",
            "warning" if is_remembered else "problem",
            f"there is no [policies.{policy}], so {used} is used for {abbreviated(users[policy])}",
            "Put it back, or run `hookline destinations change NAME --set policy=OTHER`.",
        )
