"""`verify = "module:function"`: the user's own check of each request."""

import asyncio
import inspect
from dataclasses import dataclass, field
from types import MappingProxyType

from hookline.errors import HooklineError, SettingsError
from hookline.inbound.replies import Reply
from hookline.inbound.schemes import Mismatch, secrets_of
from hookline.pipeline.signature import Headers
from hookline.settings import Sender
from hookline.settings.functions import load_function


@dataclass(frozen=True, slots=True)
class Request:
    """What a `verify` function gets. Nothing in it is trusted yet."""

    sender: str
    #: "POST", or "GET" for a sender's test of the endpoint.
    method: str
    #: By lower-case name.
    headers: Headers = field(repr=False)
    body: bytes = field(repr=False)
    #: The URL's query as it came, without the "?".
    query: str = field(repr=False)
    #: The text of the sender's `secrets`.
    secrets: tuple[str, ...] = field(repr=False)


class Undecided(HooklineError):
    """The function could not reach something that it needs, so the sender should try again."""


class VerifyFunction:
    """Building one imports the function and reads the secrets. It raises SettingsError."""

    def __init__(self, name: str, sender: Sender) -> None:
        self._name, self._secrets = name, tuple(secrets_of(name, sender))
        setting = f"senders.{name}.verify"
        try:
            self._function = load_function(sender.verify or "", setting)
        except SettingsError:
            raise
        except (Exception, SystemExit) as error:  # its text may hold a secret
            raise SettingsError(
                f"{setting} names {sender.verify}, whose import raises {type(error).__name__}"
            ) from None

    def __call__(self, method: str, headers: Headers, body: bytes, query: str) -> Reply | None:
        """None for an event, or the function's own reply. Raises Mismatch or Undecided."""
        request = Request(self._name, method, MappingProxyType(headers), body, query, self._secrets)
        try:
            verdict = self._function(request)
            if inspect.iscoroutine(verdict):
                verdict = asyncio.run(verdict)
        except (Exception, SystemExit) as error:  # its text may quote the request
            reason = f"the verify function raised {type(error).__name__}"
            raise (Undecided if isinstance(error, OSError) else Mismatch)(reason) from None
        if isinstance(verdict, Reply):
            return verdict
        if verdict is True:
            return None
        if verdict is False:
            raise Mismatch("the verify function refused it")
        # Only True accepts. Otherwise a function that returns "bad signature" would accept.
        raise Mismatch(f"the verify function returned {type(verdict).__name__}, not True")
