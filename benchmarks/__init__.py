"""Hookline beside other Python queues: `python -m benchmarks`. See docs/performance.md."""
