"""The console's one login, checked by HTTP basic authentication."""

import hmac
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Self

from hookline.errors import SettingsError
from hookline.http.addresses import is_loopback
from hookline.settings import Secret

DEFAULT_USER = "hookline"


@dataclass(frozen=True)
class Login:
    user: str
    password: str = field(repr=False)

    @classmethod
    def read(cls, reference: str) -> Self:
        """From "env:NAME" or "file:PATH", holding "user:password" or a password alone."""
        secret = Secret(reference)
        if not secret.is_reference:
            raise SettingsError(
                "--login takes env:NAME or file:PATH, since other users can read a command line"
            )
        text = secret.reveal()
        user, password = text.split(":", 1) if ":" in text else (DEFAULT_USER, text)
        user, password = user.strip(), password.strip()
        if not (user and password and text.isprintable()):
            raise SettingsError(f"{reference} must hold one line: user:password, or a password")
        return cls(user, password)

    def accepts(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        expected = b64encode(f"{self.user}:{self.password}".encode())
        return scheme.lower() == "basic" and hmac.compare_digest(given.strip().encode(), expected)


def require_login(host: str, login: Login | None) -> None:
    if not (login or is_loopback(host)):
        raise SettingsError(
            f"on {host or 'every address'}, anyone who reaches the console could read payloads "
            "and discard events; add --login env:NAME or --login file:PATH"
        )
