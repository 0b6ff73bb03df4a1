"""One choice for many review items, as a task that outlives its request."""

from hookline.drift import selection
from hookline.drift.bulk_review import BulkReport, resolve_many
from hookline.drift.resolutions import Choice
from hookline.drift.selection import Selection
from hookline.web.console.bulk import Back, Task


class ReviewTask(Task):
    template = "review_bulk"

    def __init__(self, choice: Choice, where: Selection, back: Back) -> None:
        # Pinned, so that items that are added after the count are not included.
        self.choice, self.where, self.report = choice, where.pinned(), BulkReport()
        self.kinds: dict[str, int] = {}
        super().__init__(back)

    def _count(self) -> None:
        self.kinds = selection.count_by_kind(self.where)
        self.count = sum(self.kinds.values())

    def _run(self, actor: str) -> None:
        def note(report: BulkReport) -> None:
            self.report = report

        note(resolve_many(self.where, self.choice, actor=actor, on_progress=note, stop=self._stop))
