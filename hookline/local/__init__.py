"""Running Hookline on one machine: a private Redis, and a supervisor of processes."""
