"""`process_event`: one attempt at an inbound event."""
