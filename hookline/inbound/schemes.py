"""Deciding whether a request's raw bytes are the sender's."""

from urllib.parse import quote

from hookline.errors import SettingsError
from hookline.pipeline.signature import Headers, Signature, keys_for
from hookline.pipeline.signed_content import Refused
from hookline.pipeline.signing_keys import Key
from hookline.settings.sender import Sender, check_secret
from hookline.settings.values import format_duration

__all__ = ["Mismatch", "Refused", "Verifier", "keys_of", "secrets_of", "signed_url"]


class Mismatch(Refused):
    """The headers are well formed, but the signature does not match the body."""


class Verifier:
    """Build one per `Sender` and keep it: the secrets are read and the keys prepared here."""

    def __init__(self, name: str, sender: Sender) -> None:
        self._keys, self._window, self._url = (
            keys_of(name, sender),
            sender.replay_window,
            sender.url,
        )

    def verify(self, headers: Headers, body: bytes, now: float, query: str = "") -> Key:
        """The key that signed `body` recently enough. Raises Refused if there is none."""
        key, timestamp = self._signer(headers, body, query)
        # The time is checked after the signature, so this error always means a wrong clock or a
        # replay.
        if timestamp is not None and abs(now - timestamp) > self._window:
            raise Refused(
                f"signed correctly, but more than {format_duration(self._window)} "
                + ("ago" if timestamp < now else "ahead of our clock")
            )
        return key

    def _signer(self, headers: Headers, body: bytes, query: str) -> tuple[Key, float | None]:
        url = signed_url(self._url, query) if self._url else ""
        id_header, is_offered = None, False
        for signature, keys in self._keys:
            if signature.header not in headers:
                continue
            # The first signed id is the delivery id. Skip any signature that covers another id
            # header. Otherwise an attacker could add a header to make a replayed request look new.
            id_header, is_offered = id_header or signature.id_header, True
            if signature.id_header not in (None, id_header):
                continue
            if found := signature.check(keys, headers, body, url):
                return found
        if not is_offered:
            raise Refused(f"the {self._keys[0][0].header} header is missing")
        raise Mismatch("no signature matches a secret" + ", for the sender's url" * bool(url))


def signed_url(url: str, query: str) -> str:
    """The sender's `url`, with the request's query if it has one."""
    if not query:
        return url
    return f"{url.partition('?')[0]}?{query if query.isascii() else quote(query, errors='replace')}"


def secrets_of(name: str, sender: Sender) -> list[str]:
    """The text of the sender's secrets. Raises SettingsError for the first that cannot be used."""
    texts = []
    for position, secret in enumerate(sender.secrets):
        try:
            texts.append(text := secret.reveal().strip())
            check_secret(text)
            keys_for(sender.provider.signatures, text)
        except (SettingsError, ValueError) as error:
            source = f" ({secret.written})" if secret.is_reference else ""
            raise SettingsError(f"senders.{name}.secrets[{position}]{source}: {error}") from None
    return texts


def keys_of(name: str, sender: Sender) -> list[tuple[Signature, list[Key]]]:
    """Each of the scheme's signatures, with the keys that the sender's secrets give it."""
    secrets = secrets_of(name, sender)
    return [
        (signature, list(filter(None, map(signature.key, secrets))))
        for signature in sender.provider.signatures
    ]
