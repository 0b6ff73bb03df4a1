"""Handlers for the senders in hookline.toml. Restart the worker after changing one."""

from hookline.inbound import Event


def ignore(event: Event) -> None:
    """Returning is all it takes for the event to count as delivered."""
