"""The headers that a sender puts on a request, for samples."""

import time
from urllib.parse import urlsplit

from hookline.errors import SettingsError
from hookline.inbound.schemes import keys_of, signed_url
from hookline.pipeline.decode import is_form
from hookline.pipeline.signature import Headers, Signature
from hookline.pipeline.signed_content import body_hash_parameter
from hookline.pipeline.signing_keys import Key, KeyPair
from hookline.settings import Sender


def label(sender: Sender, *, id: str, type: str | None) -> dict[str, str]:
    """The headers with the delivery id and the event type. A sender may give either in the body."""
    provider = sender.provider
    signed = [each.id_header for each in provider.signatures if each.id_header]
    names = (*provider.id_headers[:1], *signed[:1], sender.id_header)
    headers = dict.fromkeys(filter(None, names), id)
    if type and provider.type_headers:
        headers[provider.type_headers[0]] = type
    return headers


def sign(
    name: str,
    sender: Sender,
    headers: Headers,
    body: bytes,
    url: str,
    private_key: str | None = None,
) -> tuple[str, dict[str, str]]:
    """The URL and the headers of the request, signed now. Raises SettingsError."""
    if sender.verify:
        return url, dict(headers)  # Only the user knows which headers their function wants.
    signature, key = _signer(name, sender, private_key)
    parts = urlsplit(url)
    query = parts.query or urlsplit(sender.url or "").query
    if signature.signs_form and not is_form(headers.get("content-type"), body):
        query = "&".join(filter(None, (query, body_hash_parameter(body))))
    signed = signature.sign(
        [key],
        body,
        now=time.time(),
        id=headers.get(signature.id_header or "", ""),
        url=signed_url(sender.url, query) if sender.url else "",
    )
    return parts._replace(query=query).geturl(), {**headers, **signed}


def _signer(name: str, sender: Sender, private_key: str | None) -> tuple[Signature, Key]:
    if private_key is not None:
        for signature in sender.provider.signatures:
            if signature.uses_key_pair:
                return signature, KeyPair(private_key.strip(), signature.algorithm, is_private=True)
        raise SettingsError(f"{name} signs with a shared secret; leave out the private key")
    for signature, keys in keys_of(name, sender):
        if keys and not signature.uses_key_pair:
            return signature, keys[0]
    raise SettingsError(
        f"{name} signs with a private key, and the settings hold only public ones; make a key "
        "pair, add its public key to the sender's secrets, and give --private-key FILE"
    )
