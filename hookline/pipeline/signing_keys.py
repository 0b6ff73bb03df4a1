"""From a secret's text to a key that makes and checks signatures.

`cryptography` is imported only for a key pair, since most processes never meet one.
"""

import hmac
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any, Literal

from hookline.errors import SettingsError

#: The first three are HMACs. "token" and "basic" sign nothing: the secret itself is sent.
Algorithm = Literal["sha256", "sha512", "sha1", "ed25519", "ecdsa", "token", "basic"]
#: What is signed, in pieces, so that a large body is not copied.
Content = Sequence[bytes]

#: Each check against a public key reads the whole body again, so a request gets only a few.
MAX_PUBLIC_KEY_CHECKS = 4


class SharedKey:
    def __init__(self, key: bytes, algorithm: str) -> None:
        self._prepared = hmac.new(key, digestmod=algorithm)

    def sign(self, content: Content) -> bytes:
        mac = self._prepared.copy()
        for piece in content:
            mac.update(piece)
        return mac.digest()

    def verifies_any(self, signatures: list[bytes], content: Content) -> bool:
        expected = self.sign(content)
        for signature in signatures:  # noqa: SIM110 (a generator costs as much as the comparison)
            if hmac.compare_digest(signature, expected):
                return True
        return False


class Token(SharedKey):
    def __init__(self, token: bytes) -> None:
        self._token = token

    def sign(self, content: Content) -> bytes:
        return self._token


class KeyPair:
    """An ed25519 or ECDSA (SHA-256, DER) key. Without its private half it can only check."""

    def __init__(self, text: str, algorithm: str, *, is_private: bool = False) -> None:
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives import hashes
        from cryptography.hazmat.primitives.asymmetric import ec, ed25519

        is_private = is_private or text.startswith("whsk_") or "PRIVATE KEY" in text
        wanted = f"an {algorithm} {'private' if is_private else 'public'} key"
        try:
            key = _load(text, is_private)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise SettingsError(
                f"this is not {wanted}; give it unencrypted, as PEM, base64 or hex"
            ) from None
        self._private: Any = key if is_private else None
        self._public: Any = key.public_key() if is_private else key
        is_ecdsa = algorithm == "ecdsa"
        kind = ec.EllipticCurvePublicKey if is_ecdsa else ed25519.Ed25519PublicKey
        if not isinstance(self._public, kind):
            raise SettingsError(f"this is another kind of key; give {wanted}")
        self._options = (ec.ECDSA(hashes.SHA256()),) if is_ecdsa else ()

    @property
    def can_sign(self) -> bool:
        return self._private is not None

    def sign(self, content: Content) -> bytes:
        if not self.can_sign:
            raise SettingsError("a public key cannot sign; the private key is needed")
        return bytes(self._private.sign(b"".join(content), *self._options))

    def verifies_any(self, signatures: list[bytes], content: Content) -> bool:
        from cryptography.exceptions import InvalidSignature

        whole = b"".join(content)
        for signature in signatures[:MAX_PUBLIC_KEY_CHECKS]:
            try:
                self._public.verify(signature, whole, *self._options)
            except InvalidSignature:
                continue
            return True
        return False


Key = SharedKey | KeyPair


def is_key_pair(secret: str) -> bool:
    """Whether the secret's prefix marks it as a public or private key."""
    return secret.startswith(("whpk_", "whsk_", "-----BEGIN"))


def login(secret: str) -> Token:
    if ":" not in secret:
        raise SettingsError('for basic authentication, write the secret as "USER:PASSWORD"')
    return Token(b64encode(secret.encode()))


def _load(text: str, is_private: bool) -> Any:
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ed25519

    if text.startswith("-----BEGIN"):
        if is_private:
            return serialization.load_pem_private_key(text.encode(), None)
        return serialization.load_pem_public_key(text.encode())
    if is_private and text.startswith("whpk_"):
        raise ValueError
    text = "".join(text.removeprefix("whpk_").removeprefix("whsk_").split())
    try:
        raw = bytes.fromhex(text)
    except ValueError:
        raw = b64decode(text + "=" * (-len(text) % 4), validate=True)
    if not is_private:
        if len(raw) == 32:
            return ed25519.Ed25519PublicKey.from_public_bytes(raw)
        return serialization.load_der_public_key(raw)
    if len(raw) in (32, 64):  # NaCl writes the public key after the private one
        return ed25519.Ed25519PrivateKey.from_private_bytes(raw[:32])
    return serialization.load_der_private_key(raw, None)
