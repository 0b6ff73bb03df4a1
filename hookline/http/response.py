"""Reading one bounded HTTP response from a socket, or saying why there is none."""

import errno
import re
import socket
import ssl
import zlib

import httptools

from hookline.http.open_files import shortage_in
from hookline.pipeline.outcome import SHORTAGE, Outcome, StatusClass

MAX_HEAD_BYTES = 65536
READ_SIZE = 16384  # Every waiting read holds a buffer of this size.
_FINAL_STATUS = re.compile(rb"^\w+/\d\.\d +[2-9]", re.MULTILINE)
_FIELD, _BLANK_LINE = re.compile(rb"\n([\w-]+)[ \t]*:([^\r\n]*)"), re.compile(rb"\n\r?\n")
_ENCODINGS = ("gzip", "deflate")
_CLASSES = {"address": StatusClass.CONTRACT, SHORTAGE: StatusClass.UNKNOWN}


class Failure(Exception):
    """A request that got no usable response.

    `reason` is as in `Outcome`. `sent` is true if the receiver may have got the request.
    """

    def __init__(self, reason: str, error: str, *, sent: bool = False) -> None:
        super().__init__(error)
        self.reason, self.error, self.sent = reason, error, sent
        self.note: str | None = None

    def outcome(self, duration_ms: int) -> Outcome:
        return Outcome(
            _CLASSES.get(self.reason, StatusClass.TRANSPORT),
            reason=self.reason,
            error=self.error,
            duration_ms=duration_ms,
            no_effect=not self.sent,
            note=self.note,
        )


def explain(error: Exception, *, sent: bool = False) -> Failure:
    if isinstance(error, Failure):
        return error
    if code := shortage_in(error):
        return short_of(code, sent=sent)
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


def short_of(what: str, *, sent: bool = False) -> Failure:
    return Failure(SHORTAGE, f"the worker ran short of resources: {what}", sent=sent)


def timed_out(*, sent: bool) -> Failure:
    stage = "waiting for the answer" if sent else "connecting"
    return Failure("timeout", f"timed out {stage}", sent=sent)


class RawResponse:
    """A response as far as it has arrived. The `on_*` methods are the parser's callbacks."""

    __slots__ = ("_chunks", "_head", "_parser", "complete", "note", "reusable", "status")

    def __init__(self) -> None:
        #: 0 until the whole head of the final response is here.
        self.status = 0
        self.complete = False
        self.reusable = False
        self.note: str | None = None
        #: All that was read until the status was known. Few callers want the headers.
        self._head = b""
        self._chunks: list[bytes] = []

    def read(
        self, sock: socket.socket, max_bytes: int, start: bytes = b"", *, head_only: bool = False
    ) -> None:
        """Stop at the end of the response, or once more than `max_bytes` follow its head.

        `start` is what has been read from the socket already.
        """
        self._parser = parser = httptools.HttpResponseParser(self)
        # Small servers end lines with a bare LF, and every other client accepts that.
        parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)
        body_bytes = 0
        try:
            while not self.complete and body_bytes <= max_bytes:
                data, start = start or sock.recv(READ_SIZE), b""
                if not data:
                    self._on_close()
                    return
                if self.status:
                    body_bytes += len(data)
                else:
                    self._head += data
                parser.feed_data(data)
                if not self.status:
                    if len(self._head) > MAX_HEAD_BYTES:
                        raise Failure("protocol", "the answer's headers are too long", sent=True)
                elif head_only:
                    self.complete = True
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.reusable = False
            # A 200 with a malformed header is still a 200: to retry it would repeat the event.
            if not self.status and parser.get_status_code() >= 200:
                self.status = parser.get_status_code()
            raise Failure("protocol", "the answer is not valid HTTP", sent=True) from None
        finally:
            del self._parser  # It refers back to us, and would wait for the cycle collector.

    @property
    def headers(self) -> dict[str, str]:
        """By lower-case name. The values of a repeated header are joined.

        They are not the parser's, as it stops at a bad line and a request to slow down may follow.
        """
        headers: dict[str, str] = {}
        start = found.start() if (found := _FINAL_STATUS.search(self._head)) else 0
        for raw_name, raw_value in _FIELD.findall(_BLANK_LINE.split(self._head[start:], 1)[0]):
            name, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1").strip()
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        return headers

    def raw_body(self) -> bytes:
        return b"".join(self._chunks)

    def body(self, max_bytes: int) -> bytes:
        """The start of the body, decompressed no further than that."""
        body = self.raw_body()
        is_encoded = b"content-encoding" in self._head.lower()
        if not is_encoded or self.headers.get("content-encoding", "").lower() not in _ENCODINGS:
            return body[:max_bytes]
        try:
            return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, max_bytes)
        except zlib.error:
            return body[:max_bytes]

    def on_headers_complete(self) -> None:
        if self.complete:
            raise ValueError("a second response")
        status = self._parser.get_status_code()
        if status >= 200:
            self.status = status

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        if self.status:
            self.complete = True
            self.reusable = self._parser.should_keep_alive()

    def _on_close(self) -> None:
        if not self.status:
            raise ConnectionResetError
        self.complete = not self.headers.keys() & {"content-length", "transfer-encoding"}
