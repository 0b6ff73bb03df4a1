"""Checks on the text of secrets and URLs, wherever it is kept, and on certificate files."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from hookline.errors import HooklineError
from hookline.pipeline.headers import check_headers
from hookline.pipeline.signature import keys_for
from hookline.pipeline.signer import Signer
from hookline.pipeline.url_template import parse_template
from hookline.pipeline.urls import parse_url
from hookline.settings.archive import Archive, check_archive_url
from hookline.settings.destination import Destination, Endpoint, OAuth2
from hookline.settings.index import Index
from hookline.settings.model import Settings
from hookline.settings.paging import Pagers
from hookline.settings.section import Section, key_text
from hookline.settings.sender import Sender, check_secret
from hookline.settings.shapes import Key, fields_of
from hookline.settings.values import Secret

_REDIS_SCHEMES = ("redis://", "rediss://", "unix://", "sentinel://")


class SecretOrPath(NamedTuple):
    """A secret or a path, with the table and the field that hold it."""

    key: Key
    table: Section
    field: str
    value: Secret | Path


def check_secrets(settings: Settings, sections: Iterable[str] | None = None) -> list[str]:
    """Read every secret and certificate, and return a line for each that cannot be used.

    `sections` are top-level keys, such as "destinations" or "redis_url". None means all of them.
    """
    wanted = set(fields_of(Settings) if sections is None else sections)
    if unknown := wanted - set(fields_of(Settings)):
        raise ValueError(f"the settings have no section {min(unknown)!r}")
    found = [entry for entry in entries(settings) if entry.key[0] in wanted]
    return [f"{key_text(key)}: {cause}" for key, cause in problems(found)]


def entries(section: Section) -> list[SecretOrPath]:
    """Every secret and path that is set in `section` or in a table below it."""
    found: list[SecretOrPath] = []

    def visit(value: object, key: Key, table: Section, field: str) -> None:
        if isinstance(value, Secret | Path):
            found.append(SecretOrPath(key, table, field, value))
        elif isinstance(value, dict | tuple | list):
            for part, item in value.items() if isinstance(value, dict) else enumerate(value):
                visit(item, (*key, part), table, field)
        elif isinstance(value, Section):
            for name in sorted(value.given):
                visit(getattr(value, name), (*key, name), value, name)

    visit(section, (), section, "")
    return found


def problems(found: Iterable[SecretOrPath]) -> list[tuple[Key, str]]:
    causes = []
    for entry in found:
        value = entry.value
        try:
            if isinstance(value, Secret):
                _check_text(entry, value.reveal())
            else:
                _check_file(entry, value)
        except (HooklineError, ValueError) as error:
            is_reference = isinstance(value, Secret) and value.is_reference
            causes.append((entry.key, f"{error} (from {value!r})" if is_reference else str(error)))
    return causes


def _check_text(entry: SecretOrPath, text: str) -> None:
    table, field = entry.table, entry.field
    if field == "headers":
        check_headers({str(entry.key[-1]): text})
    elif not text:
        raise ValueError("is empty; give it a value")
    elif field == "secrets" and isinstance(table, Endpoint | Sender):
        check_secret(text)
        if isinstance(table, Sender):
            keys_for(table.provider.signatures, text)
        else:
            Signer([text], own.described if (own := table.own_signature) else None)
    elif field == "url" and isinstance(table, Destination) and table.has_placeholders:
        _check_placeholders(table, text)
    elif isinstance(table, Archive):
        check_archive_url(text)
    elif field == "redis_url":
        if not text.startswith(_REDIS_SCHEMES):
            raise ValueError("the URL must start with redis://, rediss://, unix:// or sentinel://")
    elif field.endswith(("url", "dsn", "proxy")) and isinstance(
        table, (Endpoint, OAuth2, Pagers, Index)
    ):
        parse_url(text)


def _check_placeholders(destination: Destination, url: str) -> None:
    """Requires `url_fields` when the URL is a reference and the body is reshaped.

    A process that enqueues may be unable to read such a URL. It must still store the values of the
    placeholders, because the reshaped body may no longer hold them.
    """
    fields = parse_template(url).fields
    is_hidden = destination.url.is_reference and destination.reshapes
    if is_hidden and not set(fields) <= set(destination.url_fields):
        names = ", ".join(f'"{field}"' for field in dict.fromkeys(fields))
        raise ValueError(
            "it has placeholders, which a process that enqueues may be unable to read; "
            f"name them beside it, as url_fields = [{names}]"
        )


def _check_file(entry: SecretOrPath, path: Path) -> None:
    import ssl  # imported late, since a process that only enqueues does not need it

    table, context = entry.table, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        path.open("rb").close()
        if entry.field == "ca_file":
            context.load_verify_locations(path)
        elif entry.field == "client_cert":
            # With no password given, OpenSSL would ask the terminal for one.
            context.load_cert_chain(path, getattr(table, "client_key", None), password="")
    except ssl.SSLError:
        wanted = "certificates" if entry.field == "ca_file" else "a certificate"
        key = ", with its unencrypted key there or in client_key" * (entry.field == "client_cert")
        raise ValueError(f"{path} should hold {wanted} as PEM{key}") from None
    except OSError as error:
        which = error.filename or f"the key of {path}"
        raise ValueError(f"cannot read {which}: {error.strerror}") from None
