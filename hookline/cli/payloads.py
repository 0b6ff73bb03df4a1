"""Reading payloads and headers from the command line, a file or standard input."""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, BinaryIO

import click
import msgspec

from hookline import settings
from hookline.cli.options import with_options
from hookline.errors import InvalidPayload
from hookline.pipeline.encode import JSON, is_json
from hookline.pipeline.json_rules import MAX_DEPTH, to_plain

# A mistyped file name must not be delivered as the payload.
_FILE_NAME = re.compile(r"[\w~./-]+\.[A-Za-z]\w{1,6}")
_EVENT_OPTIONS = [
    click.argument("payload", required=False),
    click.option("--file", "-f", type=click.File("rb"), help="Read the payload from this file."),
    click.option("--raw", is_flag=True, help="Send the bytes as they are, without reading them."),
    click.option("--event-id", "--id", metavar="ID", help="Generated if left out."),
    click.option("--source-job", "--job", metavar="NAME", help="The job that it belongs to."),
    click.option("--header", "-H", multiple=True, metavar="'NAME: VALUE'", help="May be repeated."),
    click.option("--content-type", metavar="TYPE", help="One that is not JSON implies --raw."),
    click.option("--policy", metavar="NAME", help="A retry policy in place of the destination's."),
    click.option("--ordering-key", metavar="KEY", help="Events with one key go out in order."),
]


def event_options(command: Callable[..., None]) -> Callable[..., None]:
    """The payload and options of the commands that queue an event."""
    return with_options(command, _EVENT_OPTIONS)


def read_body(
    payload: str | None, file: BinaryIO | None, raw: bool, content_type: str | None
) -> bytes:
    data, source = read_payload(payload, file)
    return compact_json(data, source) if not raw and is_json(content_type or JSON) else data


def read_payload(payload: str | None, file: BinaryIO | None) -> tuple[bytes, str]:
    """The bytes, and what to call them in an error."""
    if file and payload is not None:
        raise click.UsageError("Give PAYLOAD or --file, not both.")
    if payload is not None and payload != "-":
        if _FILE_NAME.fullmatch(payload) and not os.path.isfile(payload):
            raise InvalidPayload(f"there is no file {payload}; to send that as text, pipe it in")
        # A stray file that is called "5" or "{}" must not take the place of that JSON.
        if payload[:1] in '{["' or payload.isdigit() or not os.path.isfile(payload):
            return os.fsencode(payload), "the payload"
        file = click.File("rb").convert(payload, None, click.get_current_context())  # type: ignore[assignment]
    if file is None and payload is None and sys.stdin.isatty():
        raise click.UsageError("Give the payload as an argument, with --file, or through a pipe.")
    source = getattr(file, "name", "standard input")
    limit = settings.current().max_payload
    if len(data := (file or sys.stdin.buffer).read(limit + 1)) > limit:
        raise InvalidPayload(
            f"{source} is over the limit of {limit:,} bytes; "
            "send a link to the data, or raise max_payload"
        )
    return data, source


def read_headers(lines: tuple[str, ...]) -> dict[str, str] | None:
    split = [line.partition(":") for line in lines]
    if not all(colon for _, colon, _ in split):
        raise click.BadParameter("write it as 'Name: value'", param_hint="--header")
    return {name.strip(): value.strip() for name, _, value in split} or None


def compact_json(data: bytes, source: str) -> bytes:
    """Compact UTF-8, however `data` is laid out. Numbers keep the digits they were written with."""
    if not data.strip():
        raise InvalidPayload(f"{source} is empty; an empty JSON payload is written {{}}")
    try:
        # The first reading is only for the rules of `delay()`: nesting, NaN, lone surrogates.
        to_plain(json.loads(data, parse_int=str, parse_float=str, object_pairs_hook=_object))
        return msgspec.json.encode(json.loads(data, parse_int=msgspec.Raw, parse_float=msgspec.Raw))
    except json.JSONDecodeError as error:
        raise InvalidPayload(
            f"{source} is not JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, "
            f"column {error.colno}. Correct it, or pass --raw to send the bytes as they are."
        ) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidPayload(
            f"{source} is not UTF-8 at line {line}. Save it as UTF-8, "
            "or pass --raw to send the bytes as they are."
        ) from None
    except RecursionError:
        raise InvalidPayload(f"{source} is nested more than {MAX_DEPTH} levels deep") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(made := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidPayload(f"the payload has the key {name[:40]!r} twice in one object; keep one")
    return made
