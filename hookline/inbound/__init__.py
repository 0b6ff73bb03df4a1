"""Receiving webhooks: verify the bytes, tell a repeat from a new event, store it."""
