"""Client properties, as kafka-python's keyword arguments."""

from typing import Any

from rackwise.model.connection import Connection


def client_options(connection: Connection) -> dict[str, Any]:
    return {"security_protocol": connection.properties.get("security.protocol", "PLAINTEXT").upper()}
