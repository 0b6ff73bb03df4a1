"""Connects to PostgreSQL, loads its values as document fields, and describes errors safely."""

import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from hookline.errors import SettingsError
from hookline.search import content
from hookline.search.sources.cells import with_fraction

try:
    import psycopg
    from psycopg.abc import AdaptContext, Buffer
    from psycopg.adapt import AdaptersMap, Loader
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
    from psycopg.types.string import TextLoader
except ModuleNotFoundError:
    raise SettingsError("PostgreSQL needs its driver: pip install 'hookline[postgres]'") from None

Connection = psycopg.Connection[Any]

# A value must read the same whatever the server's or the role's defaults are.
SESSION = (
    "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET IntervalStyle = 'iso_8601'; "
    "SET extra_float_digits = 3; SET bytea_output = 'hex'"
)
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "fallback_application_name": "hookline",
}
_NOT_SECRET = (
    *("host", "hostaddr", "port", "dbname", "user", "service", "passfile", "target_session_attrs"),
    *("sslmode", "sslrootcert", "sslcert", "sslkey"),
)
_NATIVE = {"bool", "int2", "int4", "int8", "oid", "bytea"}
_TIMES = {"date", "time", "timetz", "timestamp", "timestamptz"}


class _Number(Loader):
    def load(self, data: Buffer) -> float | Decimal | int | None:
        text = str(data, "ascii")
        if not text[-1].isdigit():
            return None  # JSON has no NaN and no Infinity
        return content.exact_number(text)


class _Float(_Number):
    def load(self, data: Buffer) -> Any:
        return with_fraction(super().load(data))


def has_any_scale(type_oid: int, modifier: int) -> bool:
    """True for a `numeric` with no stated scale, or an array of them: it may hold 4, then 4.7."""
    numeric = psycopg.adapters.types["numeric"]
    return type_oid in (numeric.oid, numeric.array_oid) and modifier == -1


class _Json(Loader):
    def load(self, data: Buffer) -> Any:
        return content.decode(bytes(data))


class _Time(Loader):
    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        stock = psycopg.adapters.get_loader(oid, self.format)
        assert stock
        self._stock = stock(oid, context)

    def load(self, data: Buffer) -> Any:
        with suppress(psycopg.DataError):
            return self._stock.load(data)
        return str(data, "utf-8")  # Python has no "infinity", no year BC and no 24:00


def document_adapters() -> AdaptersMap:
    adapters = AdaptersMap(psycopg.adapters)
    own: dict[str, type[Loader]] = dict.fromkeys(_TIMES, _Time)
    own |= {"numeric": _Number, "float4": _Float, "float8": _Float}
    own |= dict.fromkeys(("json", "jsonb"), _Json)
    for kind in adapters.types:
        if kind.name not in _NATIVE:
            adapters.register_loader(kind.oid, own.get(kind.name, TextLoader))
    return adapters


def connect(url: str, setting: str, **options: str) -> Connection:
    """In autocommit mode. Raises SettingsError or psycopg.Error."""
    try:
        given = _parameters(url)
        # An unescaped @ or / moves part of the password to a place that errors quote.
        if "://" in url and any("@" in str(given.get(key)) for key in ("host", "port", "dbname")):
            raise ValueError
    except (psycopg.Error, ValueError):
        raise SettingsError(
            f"{setting} should read postgresql://USER:PASSWORD@HOST:PORT/NAME; "
            "in a password, write @ as %40, / as %2F and % as %25"
        ) from None
    parameters: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8", **options}
    connection = psycopg.connect(
        autocommit=True, prepare_threshold=None, context=document_adapters(), **parameters
    )
    try:
        connection.execute(SESSION)
    except BaseException:
        connection.close()
        raise
    return connection


def address_of(url: str) -> str:
    """Returns a valid URL as a connection string that holds no secret."""
    given = _parameters(url)
    return make_conninfo(**{key: given[key] for key in _NOT_SECRET if key in given})


def _parameters(url: str) -> dict[str, Any]:
    return conninfo_to_dict(re.sub(r"^(\w+)\+\w+://", r"\1://", url))  # SQLAlchemy's driver


def explain(error: psycopg.Error) -> str:
    """Describes an error without its detail or any message that could quote a row."""
    if (error.sqlstate or "").startswith(("22", "23", "P0")):
        return f"PostgreSQL raised {type(error).__name__}"
    return error.diag.message_primary or str(error).partition("\n")[0]
