"""Why a delivery failed and what to do about it, in words for the customer.

Nothing here quotes an attempt's own error, which may name the operator's settings or network.
"""

from typing import NamedTuple

from hookline.tenants import TenantAttempt, TenantDelivery


class Advice(NamedTuple):
    what: str
    action: str


_OUR_FAULT = Advice(
    "Something went wrong on our side",
    "There is nothing to change at your endpoint. Contact support if it keeps happening.",
)
_BAD_ANSWER = Advice(
    "Your endpoint's answer was not complete, valid HTTP",
    "Check that the URL's port is a web server's, and that http or https is the right one for it.",
)
_BY_REASON = {
    "timeout": Advice(
        "Your endpoint did not answer in time",
        "Answer with a 2xx status as soon as you have stored the event, and do the slow work "
        "afterwards. A firewall that drops our requests also looks like this.",
    ),
    "dns": Advice(
        "The host name in your URL was not found",
        "Check the URL's spelling, and that the name has a public DNS record.",
    ),
    "tls": Advice(
        "A secure connection to your endpoint could not be made",
        "Check that its certificate has not expired, matches the host name, comes from a public "
        "authority, and is served with its intermediate certificates.",
    ),
    "refused": Advice(
        "Your server refused the connection",
        "Check that it is running, and that it listens on the port in the URL.",
    ),
    "reset": Advice(
        "Your server closed the connection before it answered",
        "Look for a crash or restart in its logs, or a proxy that cuts requests short.",
    ),
    "unreachable": Advice(
        "Your server could not be reached",
        "Check that it is online, and that its firewall lets requests in from the internet.",
    ),
    "address": Advice(
        "Your URL leads to a private address",
        "We send only to addresses on the public internet. Change the URL. To reach your own "
        "computer, use a tunnelling service.",
    ),
    "protocol": _BAD_ANSWER,
    "incomplete": _BAD_ANSWER,
    "erased": Advice("The payload was erased", "This event can no longer be sent."),
    "removed": Advice("The endpoint was removed", "This event can no longer be sent to it."),
}
_CREDENTIALS = (
    "Check that it verifies signatures with the current signing secret, over the exact bytes of "
    "the body. If it needs a token, add that to the endpoint's headers."
)
_TOO_SLOW = "Check how long it takes to read a request, and any time limit in a proxy before it."
_BY_STATUS = {
    401: Advice("Your endpoint did not accept our credentials", _CREDENTIALS),
    403: Advice(
        "Your endpoint refused the request",
        f"{_CREDENTIALS} A firewall or CSRF protection may also be blocking us.",
    ),
    404: Advice(
        "Your server has nothing at this URL",
        "Check the URL's path, and that the code which handles it is deployed.",
    ),
    405: Advice("Your endpoint does not accept POST requests", "Let this URL accept POST."),
    408: Advice("Your server gave up waiting for the request", _TOO_SLOW),
    410: Advice(
        "Your endpoint said that it is gone for good",
        "If that was a mistake, make it answer with a 2xx status, or change the URL.",
    ),
    413: Advice(
        "The payload was too large for your endpoint",
        "Raise the limit on request bodies in your server, and in any proxy before it.",
    ),
    415: Advice(
        "Your endpoint does not accept this content type",
        "Let it accept the content type that is shown with the payload.",
    ),
}
_THROTTLED = Advice(
    "Your endpoint asked us to slow down",
    "We have slowed down. If it keeps happening, raise your server's limit, or give this endpoint "
    "a rate limit.",
)
_BY_HUNDREDS = {
    3: Advice(
        "Your endpoint answered with a redirect",
        "We do not follow redirects. Change the URL to the final address. The usual causes are "
        "http in place of https, a missing slash at the end, and a login page.",
    ),
    4: Advice(
        "Your endpoint rejected the request",
        "Its answer or its logs should say why. Often the signature check uses an old secret. "
        "Answer with a 2xx status even to event types that you ignore.",
    ),
    5: Advice(
        "Your server had an error",
        "Look in its logs at the time of the attempt, and check that the application is running.",
    ),
}
_DISABLED = {
    "gone": "It answered 410 Gone, which asks us to stop. Correct it or change its URL first.",
    "failing": "Every attempt failed for too long. Correct the cause first.",
}


def for_attempt(attempt: TenantAttempt) -> Advice | None:
    """None if it succeeded."""
    if attempt.succeeded:
        return None
    if attempt.status is None:
        return _BY_REASON.get(attempt.reason or "", _OUR_FAULT)
    if attempt.status_class == "throttled":
        return _THROTTLED
    return _BY_STATUS.get(attempt.status) or _BY_HUNDREDS.get(attempt.status // 100, _BAD_ANSWER)


def for_delivery(delivery: TenantDelivery) -> Advice | None:
    """None if nothing is wrong with it."""
    if delivery.state in ("delivered", "discarded"):
        return None
    if delivery.attempts and (advice := for_attempt(delivery.attempts[-1])):
        return advice
    if delivery.state == "pending":
        return None
    if delivery.cause == "disabled":
        return Advice(
            "The endpoint was disabled before this was sent", "Make sure that it is enabled."
        )
    return Advice(
        "We gave up on this before we could try it",
        "That happens when other deliveries to the endpoint fail for a long time. See why they "
        "failed.",
    )


def why_disabled(reason: str | None) -> str:
    return _DISABLED.get(reason or "", "Someone turned it off.")
