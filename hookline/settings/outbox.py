"""[outbox]: relaying the events that your database transactions have committed."""

from pydantic import Field

from hookline.settings.values import Duration, Secret, Section


class Outbox(Section):
    """Relaying the events that your database transactions have committed."""

    urls: tuple[Secret, ...] = Field(
        (),
        description="The databases whose SQLAlchemy sessions send on commit. Only workers read "
        "this. Django's databases are found without it.",
    )
    late_after: Duration = Field(
        300, gt=0, description="A row that has waited this long pages, as does a missing relay."
    )
