"""[outbox]: relaying the events that your database transactions have committed."""

from typing import Annotated

from msgspec import Meta

from hookline.settings.section import Section
from hookline.settings.values import Duration, Secret


class Outbox(Section, frozen=True, kw_only=True):
    """Relaying the events that your database transactions have committed."""

    urls: Annotated[
        tuple[Secret, ...],
        "The databases whose SQLAlchemy sessions send on commit. Only workers read "
        "this. Django's databases are found without it.",
    ] = ()
    late_after: Annotated[
        Duration, Meta(gt=0), "A row that has waited this long pages, as does a missing relay."
    ] = 300
