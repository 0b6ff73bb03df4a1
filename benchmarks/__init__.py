"""Hookline beside other queues: `python -m benchmarks`. See docs/performance.md."""
