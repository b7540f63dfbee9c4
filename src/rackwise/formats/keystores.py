"""Key stores and trust stores, as PEM. The kind is told from the content: PEM, PKCS12 or JKS."""

import hashlib
import hmac
import io
import re
import ssl
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from rackwise.formats.files import read_binary, read_text
from rackwise.model.errors import BadInput

Content = TypeVar("Content", bytes, str)

LARGEST_STORE = 16 * 2**20
_JKS, _JCEKS = b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce"
_KEY_BAG = bytes.fromhex("060b2a864886f70d010c0a0102")  # the OID of an encrypted key, which PKCS12 leaves in sight
_DIGEST = 20  # bytes of SHA-1
_BLOCK = re.compile(r"-----BEGIN [A-Z0-9 ]+-----.*?-----END [A-Z0-9 ]+-----", re.DOTALL)


class Store(NamedTuple):
    certificates: str  # all of them
    identity: str  # a key, encrypted with the key's password if there is one, and its chain


def read_store(path: str, password: str | None, key_password: str | None = None, name: str | None = None) -> Store:
    """Without `key_password`, only certificates are wanted. Errors call the file `name`, if that is not its path."""
    name = name or path
    content = _content(read_binary, path, name)
    if content.startswith(_JCEKS):
        raise BadInput(f"{name} is a JCEKS store. Convert it: keytool -importkeystore -deststoretype pkcs12")
    if content.startswith(_JKS):
        try:
            return _jks(content, name, password, key_password)
        except (ValueError, IndexError):
            raise BadInput(f"{name} is a damaged JKS store. Check it with keytool -list.") from None
    if content.startswith((b"\x30\x80", b"\x30\x81", b"\x30\x82", b"\x30\x83")):
        return _pkcs12(content, name, password, key_password)
    text = _content(read_text, path, name)
    blocks = [re.sub(r"[ \t]*\n[ \t]*", "\n", block) + "\n" for block in _BLOCK.findall(text)]
    if not blocks:
        raise BadInput(f"{name} is not a PEM, PKCS12 or JKS store.")
    return Store("".join(block for block in blocks if "CERTIFICATE-----" in block), "".join(blocks))


def _content(read: Callable[[str, int], Content], path: str, name: str) -> Content:
    try:
        return read(path, LARGEST_STORE)
    except (BadInput, ValueError) as error:
        if name == path and isinstance(error, BadInput):
            raise
        raise BadInput(f"Cannot read {name} as a store. Check the path.") from None


def _several_keys(name: str) -> BadInput:
    """Java picks a key by what the broker asks for, which Python cannot do."""
    return BadInput(
        f"{name} holds several keys, and the wrong one would log in as someone else. Copy yours to a store of its "
        "own: keytool -importkeystore -srcalias ALIAS"
    )


def _serialization(name: str) -> Any:
    try:
        from cryptography.hazmat.primitives import serialization
    except ImportError:
        raise BadInput(f"Reading {name} needs an extra: pip install 'rackwise[keystores]'") from None
    return serialization


def _key_as_pem(key: Any, name: str, password: str) -> str:
    formats = _serialization(name)
    encryption = formats.BestAvailableEncryption(password.encode()) if password else formats.NoEncryption()
    return str(key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, encryption).decode())


def _pkcs12(content: bytes, name: str, password: str | None, key_password: str | None) -> Store:
    pem = _serialization(name).Encoding.PEM
    from cryptography.hazmat.primitives.serialization import pkcs12

    try:
        with warnings.catch_warnings(action="ignore"):  # Java writes BER where DER is asked for
            key, own, others = pkcs12.load_key_and_certificates(content, password.encode() if password else None)
    except ValueError:
        raise BadInput(f"Cannot open {name}: its password is wrong or missing, or it is not PKCS12.") from None
    certificates = "".join(each.public_bytes(pem).decode() for each in [own, *others] if each)
    wanted = key is not None and key_password is not None
    if wanted and content.count(_KEY_BAG) > 1:
        raise _several_keys(name)
    return Store(certificates, _key_as_pem(key, name, key_password or "") + certificates if wanted else "")


def _jks(content: bytes, name: str, password: str | None, key_password: str | None) -> Store:
    """A list of entries, then a SHA-1 over the password, a fixed phrase and that list."""
    body, digest = content[:-_DIGEST], content[-_DIGEST:]
    if password and not hmac.compare_digest(_sha1(password, b"Mighty Aphrodite" + body), digest):
        raise BadInput(f"Cannot open {name}: its password is wrong, or it is damaged.")
    stream = io.BytesIO(body[8:])

    def take(length: int) -> bytes:
        if len(taken := stream.read(length)) < length:
            raise ValueError
        return taken

    def number(width: int = 4) -> int:
        return int.from_bytes(take(width))

    def certificate() -> str:
        take(number(2))  # its type
        return ssl.DER_cert_to_PEM_cert(take(number()))

    certificates = identity = ""
    for _ in range(number()):
        has_key = number() == 1
        take(number(2) + 8)  # its alias and date
        encrypted = take(number()) if has_key else b""
        chain = "".join(certificate() for _ in range(number() if has_key else 1))
        certificates += chain
        if has_key and key_password is not None:
            if identity:
                raise _several_keys(name)
            key = _serialization(name).load_der_private_key(_decrypted_key(encrypted, name, key_password), None)
            identity = _key_as_pem(key, name, key_password) + chain
    return Store(certificates, identity)


def _decrypted_key(entry: bytes, name: str, password: str) -> bytes:
    """The entry is DER: an algorithm, then a salt, the key masked by a chain of SHA-1s, and a check."""

    def inside(der: bytes) -> tuple[bytes, bytes]:
        width = der[1] - 0x80 if der[1] > 0x80 else 0
        end = 2 + width + (int.from_bytes(der[2 : 2 + width]) if width else der[1])
        return der[2 + width : end], der[end:]

    sealed = inside(inside(inside(entry)[0])[1])[0]
    link, masked, mask = sealed[:_DIGEST], sealed[_DIGEST:-_DIGEST], b""
    while len(mask) < len(masked):
        link = _sha1(password, link)
        mask += link
    key = bytes(a ^ b for a, b in zip(masked, mask, strict=False))
    if not hmac.compare_digest(_sha1(password, key), sealed[-_DIGEST:]):
        raise BadInput(f"Cannot open the key in {name}. Check ssl.key.password.")
    return key


def _sha1(password: str, data: bytes) -> bytes:
    return hashlib.sha1(password.encode("utf-16-be") + data, usedforsecurity=False).digest()
