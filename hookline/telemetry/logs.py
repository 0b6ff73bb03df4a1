"""The output of a worker, receiver or supervisor: one JSON object a line, on standard output."""

import atexit
import logging
import sys
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec

from hookline.ledger import transitions
from hookline.telemetry.output import Output

_encoder = msgspec.json.Encoder()


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        if isinstance(record.msg, transitions.Transition):
            return str(record.msg)
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record),
        }
        return _encoder.encode(entry).decode()


def as_line(logger: str, level: int, message: str) -> bytes:
    record = logging.LogRecord(logger, level, "", 0, message, None, None)
    return f"{JsonFormatter().format(record)}\n".encode()


def _report_dropped(count: int) -> bytes:
    message = f"dropped {count} log lines, because standard output did not take them"
    return as_line("hookline.logs", logging.WARNING, message)


stdout = Output(1, _report_dropped)
atexit.register(stdout.drain)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            stdout.write(f"{self.format(record)}\n".encode())
        except Exception:
            self.handleError(record)


def log_as_json() -> None:
    """Sends logs to standard output as JSON.

    Anything else that is printed, as by a user's handler, goes to standard error.
    """
    sys.stdout = sys.stderr
    logging.captureWarnings(True)
    handler = _Handler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("hookline").setLevel(logging.INFO)


class TransitionWriter:
    """Writes transitions in batches, since a `logging` record costs a tenth of a delivery.

    Any thread may add a transition, and the event loop behind `call_soon` writes it. If the threads
    did the writing, each write would give up the GIL while requests wait for those threads.
    """

    def __init__(self, call_soon: Callable[[Callable[[], None]], object]) -> None:
        self._call_soon = call_soon
        self._waiting: deque[transitions.Transition] = deque()
        self._is_due = False

    def __call__(self, transition: transitions.Transition) -> None:
        self._waiting.append(transition)
        if not self._is_due:
            self._is_due = True
            self._call_soon(self.flush)

    def flush(self) -> None:
        self._is_due = False  # first, so that a transition added from now on schedules a flush
        waiting = self._waiting
        stdout.write(_encoder.encode_lines([waiting.popleft() for _ in range(len(waiting))]))


def log_from_server() -> None:
    """Sets up the output of a server's process. Call it on that process's event loop."""
    import asyncio  # it is slow to import, and a worker does not need it

    log_as_json()
    transitions.emit = TransitionWriter(asyncio.get_running_loop().call_soon_threadsafe)
