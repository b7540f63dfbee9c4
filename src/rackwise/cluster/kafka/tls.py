"""A TLS context from client properties."""

import re
import ssl
import tempfile
from collections.abc import Mapping
from pathlib import Path

from rackwise.formats.keystores import read_store
from rackwise.model.errors import BadInput


def tls_context(properties: Mapping[str, str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    identification = properties.get("ssl.endpoint.identification.algorithm", "https")
    context.check_hostname = identification.lower() not in ("", "none")
    if properties.get("enable.ssl.certificate.verification", "").lower() == "false":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    _trust(context, properties)
    _identify(context, properties)
    return context


def _trust(context: ssl.SSLContext, properties: Mapping[str, str]) -> None:
    path = properties.get("ssl.truststore.location") or properties.get("ssl.ca.location")
    trusted = _inline(properties, "ssl.truststore.certificates", "ssl.ca.pem")
    if path and Path(path).is_dir():
        context.load_verify_locations(capath=path)
    elif path or trusted:
        if path:
            trusted += read_store(path, properties.get("ssl.truststore.password")).certificates
        try:
            context.load_verify_locations(cadata=trusted)
        except (ssl.SSLError, ValueError, TypeError):
            raise BadInput(f"{path or 'ssl.truststore.certificates'} holds no certificate to trust.") from None
    else:
        context.load_default_certs()


def _identify(context: ssl.SSLContext, properties: Mapping[str, str]) -> None:
    store_password = properties.get("ssl.keystore.password")
    key_password = properties.get("ssl.key.password") or store_password or ""
    keys = ("ssl.keystore.location", "ssl.certificate.location", "ssl.key.location")
    paths = [properties[key] for key in keys if properties.get(key)]
    identity = "".join(read_store(path, store_password, key_password).identity for path in paths) + _inline(
        properties, "ssl.keystore.certificate.chain", "ssl.certificate.pem", "ssl.keystore.key", "ssl.key.pem"
    )
    if not identity and not paths:
        return
    # Python loads a key only from a file. This one is private to the user, and a key that came encrypted stays so.
    with tempfile.NamedTemporaryFile("w", suffix=".pem") as file:
        file.write(identity)
        file.flush()
        try:
            context.load_cert_chain(file.name, password=lambda: key_password)
        except ssl.SSLError:
            where = " and ".join(paths) or "ssl.keystore.key"
            raise BadInput(f"Cannot load a key and its certificate from {where}. Check ssl.key.password.") from None


def _inline(properties: Mapping[str, str], *keys: str) -> str:
    """PEM in a property has lost its line breaks."""
    text = " ".join(properties.get(key, "") for key in keys)
    blocks = re.findall(r"-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END", text, re.DOTALL)
    lines = ((label, "\n".join(re.findall(r".{1,64}", "".join(body.split())))) for label, body in blocks)
    return "".join(f"-----BEGIN {label}-----\n{body}\n-----END {label}-----\n" for label, body in lines)
