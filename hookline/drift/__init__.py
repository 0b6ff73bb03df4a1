"""Finding and mending drift between an index and its source."""
