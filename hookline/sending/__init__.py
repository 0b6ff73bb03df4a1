"""The way in for outbound events: check, encode, store."""
