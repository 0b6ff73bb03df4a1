"""A page: everything that on-call needs, with nothing to look up first."""

import hashlib

import msgspec

#: Characters. PagerDuty refuses a longer summary, and a refused page reaches nobody.
MAX_LINE_LENGTH = 1024


class Page(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    #: The incident's id, or a condition's key. It is PagerDuty's dedup key.
    id: str
    #: Distinguishes a condition that came back from a page that is sent again.
    occurrence: str
    #: "incident" for dead letters, "storm", "test", or a condition's name, such as "stalled".
    kind: str
    summary: str
    environment: str
    owner: str
    next_action: str
    #: Already quoted for a shell.
    command: str
    #: Whose problem it is, such as "ours" or "the receiver's".
    whose: str | None = None
    destination: str | None = None
    source_job: str | None = None
    event_id: str | None = None
    attempt: int | None = None
    max_attempts: int | None = None
    status_class: str | None = None
    status: int | None = None
    error: str | None = None
    state: str | None = None
    #: How many events it is about.
    count: int | None = None
    link: str | None = None
    #: For a storm, each incident that it stands for: "DESTINATION (CAUSE ID)".
    incidents: tuple[str, ...] = ()

    @property
    def uid(self) -> str:
        """32 hex digits that are the same each time this page is sent, and for no other page."""
        return hashlib.sha256(msgspec.json.encode([self.id, self.occurrence])).hexdigest()[:32]

    def title(self) -> str:
        return one_line(f"[{self.environment}] {self.summary}")

    def facts(self) -> dict[str, str]:
        """Each fact that is known, by its label, in reading order."""
        facts = {
            "Source job": self.source_job,
            "Destination": self.destination,
            "Event": self.event_id,
            "Attempt": _joined("/", self.attempt, self.attempt and self.max_attempts),
            "Response": _joined(" ", self.status_class, self.status),
            "Error": self.error,
            "State": self.state,
            "Events": None if self.count is None else f"{self.count:,}",
            "Whose problem": self.whose,
            "Owner": self.owner,
            "Next action": self.next_action,
            "Run": self.command,
            "Console": self.link,
            "Incident" if self.kind == "incident" else "Page": self.id,
        }
        return {label: one_line(fact) for label, fact in facts.items() if fact} | self.names()

    def names(self) -> dict[str, str]:
        """A storm's incidents as facts, on as many lines as they need."""
        lines: list[str] = []
        for name in map(one_line, self.incidents):
            if lines and len(joined := f"{lines[-1]}, {name}") <= MAX_LINE_LENGTH:
                lines[-1] = joined
            else:
                lines.append(name)
        return {f"Incidents ({n})" if n > 1 else "Incidents": x for n, x in enumerate(lines, 1)}

    def text(self) -> str:
        lines = [f"{label}: {fact}" for label, fact in self.facts().items()]
        return "\n".join([self.title(), "", *lines])


def _joined(separator: str, *parts: object) -> str:
    return separator.join(str(part) for part in parts if part)


def one_line(text: str, limit: int = MAX_LINE_LENGTH) -> str:
    """Spell out control characters, so a job's name cannot forge a line or drive a terminal."""
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[: limit + 1])
    return line if len(line) <= limit else line[: limit - 1] + "…"
