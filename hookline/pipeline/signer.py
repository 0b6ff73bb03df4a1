"""Signing our own requests: as Standard Webhooks says, or in a receiver's own style."""

from collections.abc import Sequence

from hookline.errors import SettingsError
from hookline.pipeline.providers import STANDARD_ED25519, STANDARD_HMAC
from hookline.pipeline.signature import Signature, keys_for
from hookline.pipeline.signing_keys import Key, KeyPair


class Signer:
    """An endpoint's keys. Raises SettingsError for a secret that cannot sign in its style."""

    __slots__ = ("_groups",)

    def __init__(self, secrets: Sequence[str], own_style: Signature | None = None) -> None:
        styles = (own_style,) if own_style else (STANDARD_HMAC, STANDARD_ED25519)
        groups: list[list[Key]] = [[] for _ in styles]
        for secret in secrets:
            for group, key in zip(groups, keys_for(styles, secret.strip()), strict=True):
                if isinstance(key, KeyPair) and not key.can_sign:
                    raise SettingsError(
                        "this is a public key, which anyone may know; "
                        "give a whsec_ secret, or the private key as whsk_ or PEM"
                    )
                if key:
                    group.append(key)
        self._groups = [pair for pair in zip(styles, groups, strict=True) if pair[1]]

    def standard(self, body: bytes, time_text: str, event_id: str) -> str:
        """The value of `webhook-signature`."""
        text = ""
        for style, keys in self._groups:
            value = style.value(keys, body, time_text, event_id)
            text = f"{text} {value}" if text else value
        return text

    def own_headers(self, body: bytes, now: float, event_id: str, url: str) -> dict[str, str]:
        """The headers of the receiver's own style. Raises Refused for a form it cannot sign."""
        [(style, keys)] = self._groups
        return style.sign(keys, body, now=now, id=event_id, url=url)
