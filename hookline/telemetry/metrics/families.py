"""Building a metric family from rows of label values, each ending in its number."""

from collections.abc import Iterable, Mapping, Sequence

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

Rows = Iterable[tuple[*tuple[str, ...], float]]


def counter(name: str, help: str, labels: Sequence[str], rows: Rows) -> Metric:
    return _filled(CounterMetricFamily(f"hookline_{name}", help, labels=labels), rows)


def gauge(name: str, help: str, labels: Sequence[str], rows: Rows) -> Metric:
    return _filled(GaugeMetricFamily(f"hookline_{name}", help, labels=labels), rows)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, rows: Rows) -> Metric:
    for *values, number in rows:
        family.add_metric(values, number)
    return family


def histogram(
    name: str,
    help: str,
    bounds: Sequence[float],
    by_queue: Mapping[str, tuple[Mapping[float, int], float]],
) -> Metric:
    """`by_queue` holds how often each value occurred, and the sum of the values."""
    family = HistogramMetricFamily(f"hookline_{name}", help, labels=["queue"])
    for queue, (counts, total) in by_queue.items():
        buckets = [
            (str(float(bound)), sum(n for value, n in counts.items() if value <= bound))
            for bound in bounds
        ]
        family.add_metric([queue], [*buckets, ("+Inf", sum(counts.values()))], total)
    return family
