"""The ways to call `send_webhook`. None of them needs Celery, which is slow to import."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Unpack

from hookline.errors import InvalidEvent
from hookline.pipeline.spelling import nearest
from hookline.sending.enqueue import enqueue
from hookline.sending.prepare import Options, postpone, prepare, prepare_with
from hookline.sending.result import Sent

NEEDS_REGISTER = (
    "send_webhook can be a step of a chain, link or chord only after hookline.register(app); "
    "call that where you make your Celery app, so that its workers run it too"
)
#: The option that marks a signature which was built without `register`.
STANDALONE = "hookline_standalone"

# Celery options that promise something the ledger does not do.
_CANVAS = ("link", "link_error", "chain", "chord")
_UNSUPPORTED = (*_CANVAS, "expires", "time_limit", "soft_time_limit")
# Celery options that only route or label a broker's message. Beat and the canvas pass them.
_ROUTING = frozenset(
    """
    add_to_parent argsrepr compression confirm_timeout connection delivery_mode exchange
    exchange_type group_id group_index headers ignore_result immediate kwargsrepr mandatory
    parent_id periodic_task_name priority producer publisher queue reply_to retries retry
    retry_policy root_id route_name router routing_key serializer shadow stamped_headers timeout
    """.split()  # noqa: SIM905
)
_DELAY_OPTIONS = Options.__annotations__.keys() - _ROUTING
# Prefixes of the message headers that schedulers and tracers add. Sentry nests its own under
# "headers".
_AUTOMATIC_HEADERS = (
    *("celery_", "periodic_task_", "redbeat_"),
    *("sentry-", "headers", "baggage", "traceparent", "tracestate"),
)


def _check_message_headers(headers: Mapping[str, Any]) -> None:
    """Refuses Celery message headers that the caller probably meant as HTTP headers."""
    for name in map(str, headers):
        if not name.startswith(_AUTOMATIC_HEADERS):
            raise InvalidEvent(
                f"apply_async(headers=...) would not send {name[:100]!r} to the receiver; "
                'pass HTTP headers as kwargs={"headers": ...}'
            )


def _with_options(kwargs: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`kwargs`, plus those of `apply_async`'s options that `delay` takes."""
    merged = dict(kwargs)
    for name, value in options.items():
        if name in _DELAY_OPTIONS:
            if merged.setdefault(name, value) != value:
                raise InvalidEvent(f"{name} is given twice, with different values; keep one")
        elif name == "headers":
            _check_message_headers(value or {})
        elif name in _UNSUPPORTED:
            if value:
                if name in _CANVAS:
                    raise InvalidEvent(
                        f"apply_async does not take {name}. {NEEDS_REGISTER}, "
                        "and build the step with send_webhook.si(...)"
                    )
                fix = "set `timeout`" if name.endswith("limit") else "wait with .get()"
                raise InvalidEvent(f"send_webhook does not take {name}; {fix} instead")
        elif name not in _ROUTING and name not in (
            STANDALONE,
            *(options.get("stamped_headers") or ()),
        ):
            near = nearest(
                name, ["countdown", "eta", "task_id", *sorted(_DELAY_OPTIONS | _ROUTING)]
            )
            hint = f"; did you mean {near!r}?" if near else ""
            raise InvalidEvent(f"apply_async has no option {name!r}{hint}")
    return merged


class Calls:
    def delay(self, destination: str, payload: object, **options: Unpack[Options]) -> Sent:
        """Stores and queues an event. Once this returns, the event cannot be lost."""
        return enqueue(prepare_with(destination, payload, options))

    async def adelay(self, destination: str, payload: object, **options: Unpack[Options]) -> Sent:
        """`delay`, without blocking the event loop. Calls made together share a round trip."""
        from hookline.sending.async_enqueue import enqueue_soon  # asyncio is slow to import

        return await enqueue_soon(partial(prepare, destination, payload, **options))

    def apply_async(
        self,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        task_id: str | None = None,
        *,
        countdown: float | timedelta | None = None,
        eta: datetime | None = None,
        **options: Any,
    ) -> Sent:
        """`delay(*args, **kwargs)`, first due after `countdown` seconds or at `eta`."""
        given = _with_options(kwargs or {}, options)
        given.setdefault("event_id", task_id)
        event = prepare(*args or (), **given)
        postpone(event[0], countdown, eta)
        return enqueue(event)

    def delay_on_commit(
        self,
        destination: str,
        payload: object,
        *,
        using: object = None,
        **options: Unpack[Options],
    ) -> str:
        """Checks the event now, and queues it if the transaction commits. Returns the event id.

        `using` is a SQLAlchemy session, or the alias of a Django database other than the default.
        """
        from hookline.sending.outbox.on_commit import delay_on_commit  # few programs need it

        return delay_on_commit(destination, payload, using, options)
