"""One scrape, in Prometheus's text format."""

from collections.abc import Iterable

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from hookline.errors import StoreUnavailable
from hookline.ledger import current_ledger
from hookline.ledger.gaps import Gaps, allowing
from hookline.telemetry.metrics.deployment import deployment_metrics
from hookline.telemetry.metrics.families import gauge
from hookline.telemetry.metrics.lanes import destination_metrics, sender_metrics
from hookline.telemetry.metrics.tenants import tenant_metrics

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class LedgerCollector(Collector):
    def collect(self) -> Iterable[Metric]:
        # A counter that was not read in full is left out, since a lower one looks like a reset.
        gaps = Gaps()
        try:
            with allowing(gaps):
                lanes, now = list(current_ledger().lanes.all()), current_ledger().now()
                of_tenants = list(current_ledger().lanes.of_tenants())
                groups = destination_metrics, sender_metrics
                found = list(deployment_metrics([*lanes, *of_tenants], now))
                found += [metric for group in groups for metric in group(lanes, now)]
                found += tenant_metrics(of_tenants, now)
            found.append(gauge("shards_down", "Shards that did not answer.", [], [(len(gaps),)]))
        except StoreUnavailable:
            found = []
        is_whole = bool(found) and not gaps
        return [gauge("redis_up", "1 if all of Redis answered.", [], [(is_whole,)]), *found]


def scrape() -> bytes:
    return generate_latest(LedgerCollector())
