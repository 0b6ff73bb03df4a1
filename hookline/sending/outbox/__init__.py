"""The transactional outbox: an event is a row in the user's transaction until the ledger has it."""
