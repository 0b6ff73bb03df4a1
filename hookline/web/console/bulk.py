"""Actions on many letters or items, which outlive their request."""

import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, NamedTuple

from hookline import dlq
from hookline.errors import HooklineError, NotFound

ACTIONS: dict[str, Callable[..., dlq.Report]] = {"replay": dlq.replay, "discard": dlq.discard}
#: Seconds for which a request waits, so that a small task needs no progress screen.
_REQUEST_WAIT = 0.1
_KEPT = 200
#: Up to this many letters, a replay has a dry run first, so its count omits those it would skip.
_MAX_DRY_RUN = 5000


class Back(NamedTuple):
    """The view that a task was started from, with its whole filter."""

    name: str
    path: str


class Task(ABC):
    """A bulk action. It counts its items, waits for confirmation, and then runs."""

    template: str

    def __init__(self, back: Back) -> None:
        self.id, self.back = secrets.token_hex(8), back
        self.stage: Literal["counting", "asking", "running", "ended"] = "counting"
        self.count = 0
        #: Events a second, for a task whose confirmation asks for it.
        self.rate: int | None = None
        self.error: str | None = None
        self._stop, self._confirmed = threading.Event(), threading.Lock()
        self._start(self._count, then="asking")

    @property
    def is_busy(self) -> bool:
        return self.stage in ("counting", "running")

    def confirm(self, actor: str, rate: int | None = None) -> None:
        """A second click changes nothing."""
        if self.stage == "asking" and self._confirmed.acquire(blocking=False):
            self.stage, self.rate = "running", rate
            self._start(lambda: self._run(actor), then="ended")

    def stop(self, wait: float = _REQUEST_WAIT) -> None:
        self._stop.set()
        self._thread.join(wait)

    @abstractmethod
    def _count(self) -> None: ...

    @abstractmethod
    def _run(self, actor: str) -> None: ...

    def _start(self, work: Callable[[], None], then: Literal["asking", "ended"]) -> None:
        def guarded() -> None:
            try:
                work()
                self.stage = then
            except HooklineError as error:
                self.error, self.stage = str(error), "ended"
            except Exception:
                self.error, self.stage = "a fault in the console; its log has the details", "ended"
                raise

        self._thread = threading.Thread(target=guarded, name="hookline-bulk", daemon=True)
        self._thread.start()
        self._thread.join(_REQUEST_WAIT)


class BulkTask(Task):
    """A replay or discard of dead letters."""

    template = "bulk"

    def __init__(self, action: str, where: dlq.Filter, back: Back) -> None:
        # Pinned, so that letters that die after the count are not included.
        self.action, self.where = action, where.pinned()
        self.report, self.dry_run = dlq.Report(), dlq.Report()
        super().__init__(back)

    def _count(self) -> None:
        self.count = dlq.count(self.where)
        if self.action == "replay" and self.count <= _MAX_DRY_RUN:
            self.dry_run = dlq.replay(self.where, dry_run=True)
            self.count = self.dry_run.count

    def _run(self, actor: str) -> None:
        def note(report: dlq.Report) -> None:
            self.report = report

        act = ACTIONS[self.action]
        note(act(self.where, on_progress=note, stop=self._stop, actor=actor))


class BulkTasks:
    """This process's latest tasks."""

    def __init__(self) -> None:
        self._tasks: dict[str, Task] = {}

    def add(self, task: Task) -> None:
        self._tasks[task.id] = task
        for old in list(self._tasks.values())[:-_KEPT]:
            if not old.is_busy:
                self._tasks.pop(old.id, None)

    def get(self, id: str) -> Task:
        if (task := self._tasks.get(id)) is None:
            raise NotFound(
                "this console no longer knows that task, perhaps after a restart; "
                "the audit trail shows about how far it got, and starting it again does the rest, "
                "though a resend then also repeats what it had sent"
            )
        return task

    def running(self, kind: type[Task] = Task) -> list[Task]:
        tasks = list(self._tasks.values())
        return [task for task in tasks if task.stage == "running" and isinstance(task, kind)]

    def stop_all(self) -> None:
        for task in self.running():
            task.stop(wait=5)
