"""From raw results to the tables and chart of docs/performance.md."""
