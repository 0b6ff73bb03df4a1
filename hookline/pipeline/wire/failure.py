"""Why a request got no answer, in words of our own: a library's may quote the URL or the peer."""

import errno
import socket
import ssl

from hookline.pipeline.outcome import Outcome, StatusClass


class Failure(Exception):
    """`reason` is an Outcome's. `sent` says that the receiver may have had the request."""

    def __init__(self, reason: str, error: str, *, sent: bool = False) -> None:
        super().__init__(error)
        self.reason, self.error, self.sent = reason, error, sent
        self.note: str | None = None

    def outcome(self, duration_ms: int) -> Outcome:
        return Outcome(
            StatusClass.CONTRACT if self.reason == "address" else StatusClass.TRANSPORT,
            reason=self.reason,
            error=self.error,
            duration_ms=duration_ms,
            no_effect=not self.sent,
            note=self.note,
        )


def explain(error: Exception, *, sent: bool = False) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, TimeoutError):
        return timed_out(sent=sent)
    if isinstance(error, socket.gaierror):
        return Failure("dns", "DNS: the host name did not resolve")
    if isinstance(error, ssl.SSLCertVerificationError):
        return Failure("tls", f"TLS: {error.verify_message}")
    if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
        cause = getattr(error, "reason", None) or "failed"
        return Failure("tls", f"TLS: {cause.lower().replace('_', ' ')}", sent=sent)
    if isinstance(error, ConnectionRefusedError):
        return Failure("refused", "the connection was refused")
    if isinstance(error, ConnectionError | ssl.SSLEOFError):
        return Failure("reset", "the connection closed before the answer", sent=sent)
    code = errno.errorcode.get(getattr(error, "errno", None) or 0, type(error).__name__)
    return Failure("unreachable", f"the connection failed with {code}", sent=sent)


def timed_out(*, sent: bool) -> Failure:
    stage = "waiting for the answer" if sent else "connecting"
    return Failure("timeout", f"timed out {stage}", sent=sent)
