"""Tools for testing code that sends or receives webhooks."""

from hookline.testing.receiver import HANG, HANG_UP, Reply, Request, ScriptedReceiver

__all__ = ["HANG", "HANG_UP", "Reply", "Request", "ScriptedReceiver"]
