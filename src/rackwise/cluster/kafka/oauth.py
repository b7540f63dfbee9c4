"""OAUTHBEARER tokens, by OAuth's client credentials grant."""

import base64
import json
import time
from collections.abc import Mapping
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from kafka.net.sasl.oauth import AbstractTokenProvider

from rackwise.model.errors import BadInput, Denied, Unreachable

TIMEOUT_SECONDS = 5
LARGEST_ANSWER = 2**20


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would carry the secret to another address."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, properties: Mapping[str, str], jaas: Mapping[str, str]) -> None:
        def setting(*names: str) -> str:
            found = (properties.get(f"sasl.oauthbearer.{name}") or jaas.get(name) for name in names)
            return next(filter(None, found), "")

        self._url = setting("token.endpoint.url", "oauth.token.endpoint.uri")
        self._id = setting("client.credentials.client.id", "client.id", "clientId", "oauth.client.id")
        self._secret = setting(
            "client.credentials.client.secret", "client.secret", "clientSecret", "oauth.client.secret"
        )
        self._scope = setting("scope", "oauth.scope")
        listed = (pair.partition("=") for pair in setting("extensions").split(",") if pair)
        self._extensions = {key.strip(): value.strip() for key, _, value in listed} | {
            key.removeprefix("extension_"): value for key, value in jaas.items() if key.startswith("extension_")
        }
        self._token, self._renew_at = "", 0.0
        if not (self._id and self._secret and self._url.startswith(("https://", "http://"))):
            raise BadInput(
                "OAUTHBEARER needs sasl.oauthbearer.token.endpoint.url, and clientId and clientSecret in "
                "sasl.jaas.config."
            )

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def token(self) -> str:
        if time.monotonic() >= self._renew_at:
            self._token, lifetime = self._fetch()
            self._renew_at = time.monotonic() + 0.8 * lifetime
        return self._token

    def _fetch(self) -> tuple[str, float]:
        form = {"grant_type": "client_credentials"} | ({"scope": self._scope} if self._scope else {})
        basic = base64.b64encode(f"{quote_plus(self._id)}:{quote_plus(self._secret)}".encode()).decode()
        where = f"The token endpoint at {urlsplit(self._url).hostname}"
        try:
            request = Request(self._url, urlencode(form).encode(), {"Authorization": f"Basic {basic}"})
            with build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS) as response:
                answer = json.loads(response.read(LARGEST_ANSWER))
            return str(answer["access_token"]), float(answer.get("expires_in", 60))
        except HTTPError as error:
            raise Denied(f"{where} answered {error.code}. Check its address, the client id and the secret.") from None
        except (OSError, HTTPException):
            raise Unreachable(f"{where} does not answer") from None
        except (ValueError, KeyError, TypeError):
            raise Denied(f"{where} gave no access token. Check sasl.oauthbearer.token.endpoint.url.") from None
