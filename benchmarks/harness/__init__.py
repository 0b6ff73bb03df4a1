"""What every scenario shares: a fresh Redis, child processes, a receiver and the events."""
