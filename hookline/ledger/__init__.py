"""The ledger: one record per (destination, event id), and the only code that changes one."""
