"""Versions as people read them."""

from datetime import UTC, datetime, timedelta

from hookline.search.change import Version

#: Microseconds from 1970 to 2000 and to 2100: no counter gets that far.
_TIMES = range(946_684_800 * 10**6, 4_102_444_800 * 10**6)


def version_text(version: Version | None) -> str | None:
    if isinstance(version, dict):
        return " ".join(f"{writer}:{count}" for writer, count in sorted(version.items()))
    if version is not None and version in _TIMES:
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=version)
        return moment.isoformat().replace("+00:00", "Z")
    return None if version is None else str(version)
