"""Client properties, in Java's spelling or librdkafka's, as kafka-python's keyword arguments."""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from rackwise.model.connection import Connection
from rackwise.model.errors import BadInput

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_PACKAGES = {"GSSAPI": "gssapi", "AWS_MSK_IAM": "botocore"}
_JAAS_OPTION = re.compile(r"""([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))""")


def client_options(connection: Connection) -> dict[str, Any]:
    properties = connection.properties
    protocol = properties.get("security.protocol", "PLAINTEXT").upper()
    if protocol not in PROTOCOLS:
        raise BadInput(f"security.protocol must be one of {', '.join(PROTOCOLS)}.")
    options: dict[str, Any] = {"security_protocol": protocol, "client_id": properties.get("client.id", "rackwise")}
    if protocol.endswith("SSL"):
        from rackwise.cluster.kafka.tls import tls_context

        context = tls_context(properties)
        options |= {"ssl_context": context, "ssl_check_hostname": context.check_hostname}
    if protocol.startswith("SASL"):
        options |= _sasl(properties)
    return options


def jaas_options(config: str) -> dict[str, str]:
    """The options of the one login module in `sasl.jaas.config`."""
    return {
        key: re.sub(r"\\(.)", r"\1", double or single) or bare
        for key, double, single, bare in _JAAS_OPTION.findall(config)
    }


def _sasl(properties: Mapping[str, str]) -> dict[str, Any]:
    mechanism = (properties.get("sasl.mechanism") or properties.get("sasl.mechanisms") or "GSSAPI").upper()
    jaas = jaas_options(properties.get("sasl.jaas.config", ""))
    options: dict[str, Any] = {"sasl_mechanism": mechanism}
    if mechanism in _PASSWORD_MECHANISMS:
        user, password = (properties.get(f"sasl.{key}") or jaas.get(key) for key in ("username", "password"))
        if not user or not password:
            raise BadInput(
                f"{mechanism} needs a username and a password, in sasl.jaas.config or as sasl.username and "
                "sasl.password."
            )
        return options | {"sasl_plain_username": user, "sasl_plain_password": password}
    if mechanism == "OAUTHBEARER":
        from rackwise.cluster.kafka.oauth import ClientCredentials

        return options | {"sasl_oauth_token_provider": ClientCredentials(properties, jaas)}
    if mechanism not in _PACKAGES:
        known = ", ".join([*_PASSWORD_MECHANISMS, "OAUTHBEARER", *_PACKAGES])
        raise BadInput(f"sasl.mechanism must be one of {known}.")
    if find_spec(_PACKAGES[mechanism]) is None:
        raise BadInput(f"sasl.mechanism is {mechanism}, which needs a package: pip install {_PACKAGES[mechanism]}")
    service = properties.get("sasl.kerberos.service.name") or jaas.get("serviceName", "kafka")
    return options | {"sasl_kerberos_service_name": service}
