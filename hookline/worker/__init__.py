"""What a worker process does besides running tasks, and how the tuned one is started."""
