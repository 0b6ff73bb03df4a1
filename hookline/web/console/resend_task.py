"""A resend, as a task that outlives its request."""

from msgspec.structs import replace

from hookline import operations
from hookline.errors import HooklineError
from hookline.operations import LogFilter, Report
from hookline.web.console.bulk import Back, Task


class ResendTask(Task):
    template = "resend_bulk"

    def __init__(self, where: LogFilter, back: Back) -> None:
        # Pinned, so that what is delivered after the count is not included.
        self.where, self.report = where.pinned(), Report()
        super().__init__(back)

    def rest(self) -> "ResendTask":
        """Takes what this one did not reach. It keeps the pin, so nothing is resent twice."""
        since = self.report.resume_since if self.report.interrupted else None
        return ResendTask(replace(self.where, since=since or self.where.since), self.back)

    def _note(self, report: Report) -> None:
        self.report = report

    def _count(self) -> None:
        counted = operations.resend(
            self.where, dry_run=True, on_progress=self._note, stop=self._stop
        )
        if counted.interrupted or self._stop.is_set():
            raise HooklineError("the count was stopped, and nothing was resent")
        self.count, self.report = counted.count, counted

    def _run(self, actor: str) -> None:
        self.report = Report()
        self.report = operations.resend(
            self.where, rate=self.rate, on_progress=self._note, stop=self._stop, actor=actor
        )
