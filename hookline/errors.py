"""Every error that Hookline raises. No message holds a payload, a secret or a URL's path."""


class HooklineError(Exception):
    """The base class of Hookline's errors."""


class SettingsError(HooklineError):
    """hookline.toml or a HOOKLINE_* variable is wrong, or names a secret that cannot be read."""


class InvalidEvent(HooklineError, ValueError):
    """The event's id, job, headers or options cannot be used. Nothing was queued."""


class InvalidPayload(InvalidEvent):
    """The payload cannot be encoded, or is past a limit. Nothing was queued."""


class InvalidDestination(InvalidEvent):
    """The destination is neither a known name nor a usable URL. Nothing was queued."""


class DestinationDisabled(InvalidDestination):
    """The destination takes no events until it is enabled again. Nothing was queued."""


class EventConflict(HooklineError):
    """The event id is already in use at this destination, with other bytes."""


class BacklogFull(HooklineError):
    """The destination already has `max_backlog` pending events."""


class StoreUnavailable(HooklineError):
    """Redis is unreachable, full or read-only. Sending the same event id again is safe."""

    #: The id of an event that may have been stored all the same. Under another it could go twice.
    event_id: str | None = None

    def about(self, event_id: str) -> "StoreUnavailable":
        """A copy, for the caller that was sending this event."""
        error = type(self)(f"{self}; to retry safely, use the event id {event_id}")
        vars(error).update(vars(self), event_id=event_id)
        return error


class ArchiveUnavailable(HooklineError):
    """The operation needs the archive, and there is none or it cannot be used."""


class AccessDenied(StoreUnavailable):
    """Redis's ACL refuses a command, key or channel that Hookline needs."""


class NotFound(HooklineError, LookupError):
    """The event, destination, incident or index that an operation names does not exist."""


class DeliveryFailed(HooklineError):
    """The delivery that `.get()` waited for ended dead or discarded."""


class PartialSend(HooklineError):
    """`send_many` stopped part-way. `__cause__` says why.

    `stored` lists the ids of the events that are safely queued: the first `len(stored)` of the
    input, in order. On Redis Cluster, other shards may have taken some of those that followed.
    `also_stored` has their ids, by their position in the input. `in_doubt` has, in the same way,
    those that Redis may have stored though it did not say so. Send them again under those ids.
    """

    def __init__(
        self,
        message: str,
        stored: list[str],
        also_stored: dict[int, str] | None = None,
        in_doubt: dict[int, str] | None = None,
    ) -> None:
        super().__init__(message, stored, also_stored, in_doubt)
        self.stored, self.also_stored, self.in_doubt = stored, also_stored or {}, in_doubt or {}

    def __str__(self) -> str:
        return str(self.args[0])


class InvalidTenant(HooklineError, ValueError):
    """A tenant's id, uid, metadata or limits, or an event type's entry, cannot be used."""


class AlreadyExists(HooklineError):
    """The id, uid or name is taken."""


class LimitReached(HooklineError):
    """A tenant has as many destinations as it may have."""
