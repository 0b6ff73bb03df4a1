"""Reading the fields of a query or form, and answering with a redirect."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from hookline.web.rendering import link


@dataclass(frozen=True)
class FormRequest:
    http: Request
    #: The query of a GET, or the form of a POST.
    fields: QueryParams

    def text(self, name: str) -> str:
        if not (value := self.fields.get(name)):
            raise HTTPException(400, f"This address or form lacks its {name}.")
        return value

    def typed(self, *names: str) -> dict[str, str]:
        """These fields as the user typed them, to show a form again. A missing one is empty."""
        return {name: self.fields.get(name, "").strip() for name in names}

    def number(self, name: str) -> int | None:
        if not (value := self.fields.get(name)):
            return None
        if not (value.isdecimal() and len(value) <= 16):
            raise HTTPException(400, f"The {name} in this address must be a whole number.")
        return int(value)

    def time(self, name: str) -> datetime | None:
        if not (value := self.fields.get(name)):
            return None
        try:
            time = datetime.fromisoformat(value)
        except ValueError:
            raise HTTPException(400, f"Write {name} as a time, like 2027-01-14T03:00.") from None
        return time if time.tzinfo else time.replace(tzinfo=UTC)


async def read_fields(request: Request, max_bytes: int) -> QueryParams:
    if request.method != "POST":
        return request.query_params
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise HTTPException(413, f"A form may hold {max_bytes >> 20} MB. Nothing was changed.")
    return QueryParams(bytes(body))


def redirect(path: str, **query: Any) -> Response:
    return RedirectResponse(link(path, **query), 303)
