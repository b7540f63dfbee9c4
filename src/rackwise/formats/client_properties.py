"""Which client properties and JAAS options are used, refused or ignored.

One that we cannot honour is refused if that could change who logs in or weaken TLS. Of the rest, those that tune a
producer, a consumer or the network pass in silence, since files are shared; the others are named in one warning.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from rackwise.formats.jaas import LoginModule, parse_jaas
from rackwise.formats.providers import resolved
from rackwise.model import words
from rackwise.model.errors import BadInput

ADDRESSES = ("bootstrap.servers", "metadata.broker.list")
PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")


def _any_of(*patterns: str) -> re.Pattern[str]:
    """A regular expression for any of these patterns, in which a dot stands for itself, and a star for any text."""
    return re.compile("|".join(patterns).replace(".", r"\.").replace("*", ".*"))


class _Refusal(NamedTuple):
    """Settings that we cannot honour, and what to do instead."""

    keys: re.Pattern[str]
    advice: str
    unless: re.Pattern[str] = re.compile("")  # the values that ask for what we do anyway

    def check(self, settings: Mapping[str, str], where: str = "") -> None:
        if refused := [key for key, value in settings.items() if not self.unless.fullmatch(value.strip())]:
            raise BadInput(f"rackwise cannot honour {words.some(refused, 8)}{where}. {self.advice}")


_GENERAL = _any_of("client.id", "request.timeout.ms", "security.protocol")
_TLS = _any_of(
    "ssl.(protocol|enabled.protocols|cipher.suites|endpoint.identification.algorithm)",
    "ssl.truststore.(location|password|certificates|type)",
    "ssl.keystore.(location|password|key|certificate.chain|type)",
    "ssl.(ca|certificate|key).(location|pem)|ssl.key.password|enable.ssl.certificate.verification",
)
_OAUTH = (
    "token.endpoint.url|(client.credentials.)?client.(id|secret)|scope|audience|extensions|header.urlencode|method"
    "|clientId|clientSecret|oauth.(token.endpoint.uri|client.id|client.secret|scope|audience)"
)
_PASSWORD = _any_of("sasl.(username|password)"), _any_of("username|password|serviceName")
_SCRAM = _PASSWORD[0], _any_of("username|password|serviceName|tokenauth")
_MECHANISMS = {  # the properties and the JAAS options that each honours
    "PLAIN": _PASSWORD,
    "SCRAM-SHA-256": _SCRAM,
    "SCRAM-SHA-512": _SCRAM,
    "OAUTHBEARER": (
        _any_of(f"sasl.oauthbearer.({_OAUTH})", "https.ca.(location|pem)"),
        re.compile(_any_of(_OAUTH, "extension_*|oauth.sasl.extension.*").pattern + rf"|(oauth\.)?({_TLS.pattern})"),
    ),
    "GSSAPI": (_any_of("sasl.kerberos.service.name"), _any_of("serviceName|useTicketCache")),
    "AWS_MSK_IAM": (_any_of(), _any_of("awsProfileName")),
}
_SASL = _any_of("sasl.mechanisms?|sasl.jaas.config")
_MODULES = _any_of("(*.)?(Plain|Scram|OAuthBearer|Krb5|IAM)LoginModule")

_IN_JAAS = " in sasl.jaas.config"
_JAVA = "It cannot run Java classes or use Java's security providers. Leave it out, and give the credentials directly."
_KINIT = "It logs in from the default ticket cache: run `kinit -kt KEYTAB PRINCIPAL`, and leave that out."
_GRANT = "It gets a token only with a client id and secret. Give those, and leave that out."
_TLS_REFUSALS = (
    _Refusal(_any_of("ssl.engine.factory.class"), _JAVA, _any_of("(org.apache.kafka.*.DefaultSslEngineFactory)?")),
    _Refusal(_any_of("ssl.provider|security.providers"), _JAVA, _any_of("(SunJSSE)?")),
    _Refusal(_any_of("ssl.(key|trust)manager.algorithm"), _JAVA, _any_of("(?i:PKIX|(New)?(Sun)?X509|)")),
    _Refusal(
        _any_of("ssl.(key|trust)store.type"), "Export the store as PEM, PKCS12 or JKS.", _any_of("(?i:PEM|PKCS12|JKS|)")
    ),
    _Refusal(
        _any_of("ssl.(crl.location|curves.list|sigalgs.list|engine.location|providers)"),
        "Leave it out, if TLS without it is acceptable.",
    ),
)
_SASL_REFUSALS = (
    _Refusal(
        _any_of("keyTab|useKeyTab|principal|ticketCache|tokenauth|awsRole*|awsProfileName"),
        "That belongs inside sasl.jaas.config. Check that the line before it ends in a backslash.",
    ),
    _Refusal(_any_of("sasl.login.class"), _JAVA, _any_of("(org.apache.kafka.*.(Default|Kerberos)Login)?")),
    _Refusal(
        _any_of("sasl.(login|client).callback.handler.class"),
        _JAVA,
        _any_of(
            "(*.)?org.apache.kafka.common.security.*(Login|Client)CallbackHandler",
            "io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler",
            "(*.)?software.amazon.msk.auth.iam.IAMClientCallbackHandler",
            "",
        ),
    ),
)
_MECHANISM_REFUSALS = {
    "GSSAPI": (
        _Refusal(_any_of("sasl.kerberos.(keytab|principal)"), _KINIT),
        _Refusal(_any_of("sasl.kerberos.kinit.cmd"), _KINIT, _any_of("((*/)?kinit)?")),
    ),
    "OAUTHBEARER": (
        _Refusal(_any_of("sasl.oauthbearer.(assertion.*|config)"), _GRANT),
        _Refusal(_any_of("sasl.oauthbearer.grant.type"), _GRANT, _any_of("(client_credentials)?")),
        _Refusal(_any_of("sasl.oauthbearer.metadata.authentication.type"), _GRANT, _any_of("(none)?")),
        _Refusal(
            _any_of("sasl.oauthbearer.jwt.retriever.class"),
            _GRANT,
            _any_of("(org.apache.kafka.*.(Default|ClientCredentials)JwtRetriever)?"),
        ),
    ),
}
_OPTION_REFUSALS = (
    _Refusal(_any_of("(?i:keyTab|principal|ticketCache|useKeytab|useCcache)"), _KINIT, _any_of("(?i:false|)")),
    _Refusal(
        _any_of("awsRole*"),
        "Put role_arn in a profile in ~/.aws/config, and name that profile in awsProfileName.",
    ),
    _Refusal(_any_of("awsAddDefaultProviders"), "It uses botocore's own chain. Leave it out.", _any_of("true")),
    _Refusal(
        _any_of("unsecuredLogin*|oauth.(access.token(.location)?|refresh.token*|password.grant.*|client.assertion*)"),
        _GRANT,
    ),
    _Refusal(_any_of("oauth.client.credentials.grant.type"), _GRANT, _any_of("(client_credentials)?")),
    _Refusal(
        _any_of("username|password|tokenauth|clientId|clientSecret|awsProfileName"),
        "It belongs to another mechanism. Check sasl.mechanism, which is GSSAPI by default.",
        _any_of("(?i:false|)"),
    ),
)
_HARMLESS = _any_of(
    "config.providers(.*)?|(producer|consumer|schema.registry|basic.auth|bearer.auth|specific.avro).*",
    "acks|retries|debug|partitioner|linger.ms|buffer.memory|check.crcs|isolation.level|client.(rack|dns.lookup)",
    "(key|value).*|*.(serializer|deserializer)|interceptor.classes|use.latest.version|application.id",
    "(auto|batch|compression|delivery|fetch|group|heartbeat|max|message|metadata|metrics?|offset).*",
    "(partition|partitioner|queue|queued|reconnect|retry|session|share|socket|statistics|topic).*",
    "(transaction|transactional|api.version|broker.version).*|(send|receive).buffer.bytes|request.required.acks",
    "enable.(idempotence|auto.*|metrics.push|partition.eof)|allow.auto.create.topics|exclude.internal.topics",
    "connections.max.idle.ms|default.api.timeout.ms|sasl.login.(refresh|retry).*|sasl.kerberos.service.name",
)
_HARMLESS_OPTIONS = _any_of("debug|doNotPrompt|storeKey|client|refreshKrb5Config|awsDebugCreds")
# A line that has lost the backslash before it turns a secret into a key, so only keys of the usual form are quoted.
_QUOTABLE = re.compile(r"[a-z]{2,20}(?:[._-][a-z][a-zA-Z0-9]{0,20}){1,9}")


class Vetted(NamedTuple):
    properties: dict[str, str]  # with references resolved in those that we use
    warning: str | None


def mechanism_of(properties: Mapping[str, str]) -> str:
    return (properties.get("sasl.mechanism") or properties.get("sasl.mechanisms") or "GSSAPI").strip().upper()


def vetted(given: Mapping[str, str]) -> Vetted:
    """Refuse the properties that we cannot honour, resolve those that we use, and name the rest in a warning.

    A reference in an unused property is not resolved, since it may need another program's provider.
    """
    properties, unused = dict(given), [key for key in given if key not in ADDRESSES]

    def use(keys: re.Pattern[str]) -> dict[str, str]:
        used = {key: resolved(key, given) for key in unused if keys.fullmatch(key)}
        unused[:] = [key for key in unused if key not in used]
        properties.update(used)
        return used

    def take(honoured: re.Pattern[str], *refusals: _Refusal) -> None:
        for refusal in refusals:
            refusal.check(use(refusal.keys))
        use(honoured)

    take(_GENERAL)
    protocol, options = properties.get("security.protocol", "PLAINTEXT").upper(), []
    if protocol.endswith("SSL"):
        take(_TLS, *_TLS_REFUSALS)
    if protocol.startswith("SASL"):
        take(_SASL, *_SASL_REFUSALS)
        if (mechanism := mechanism_of(properties)) in _MECHANISMS:
            take(_MECHANISMS[mechanism][0], *_MECHANISM_REFUSALS.get(mechanism, ()))
            options = _ignored_options(parse_jaas(properties.get("sasl.jaas.config", "")), mechanism)
    return Vetted(properties, _warning([key for key in unused if not _HARMLESS.fullmatch(key)], options, protocol))


def _ignored_options(module: LoginModule, mechanism: str) -> list[str]:
    left = {key: value for key, value in module.options.items() if not _HARMLESS_OPTIONS.fullmatch(key)}
    for refusal in _TLS_REFUSALS:  # of the token endpoint
        refusal.check({key: left[key] for key in left if refusal.keys.fullmatch(key.removeprefix("oauth."))}, _IN_JAAS)
    left = {key: value for key, value in left.items() if not _MECHANISMS[mechanism][1].fullmatch(key)}
    for refusal in _OPTION_REFUSALS:
        refusal.check({key: left.pop(key) for key in list(left) if refusal.keys.fullmatch(key)}, _IN_JAAS)
    ignored = [key for key in left if key not in module.doubtful]
    if module.doubtful.intersection(left):
        ignored.append("options after the password or secret (check its quotes)")
    # An unknown module could log in as anyone. It is accepted only if all its options are credentials that we send.
    from_environment = mechanism in ("GSSAPI", "AWS_MSK_IAM")
    if module.name and not _MODULES.fullmatch(module.name) and (ignored or from_environment):
        what = f", or its {words.some(ignored, 8)}" if ignored else ""
        raise BadInput(f"rackwise does not know the login module in sasl.jaas.config{what}. Use one of Kafka's own.")
    return ignored


def _warning(keys: list[str], options: list[str], protocol: str) -> str | None:
    names = [*filter(_QUOTABLE.fullmatch, keys), *(option + _IN_JAAS for option in options)]
    if unquotable := len(keys) + len(options) - len(names):
        names.append(words.count(unquotable, "line that is no property", "lines that are no properties"))
    if not names:
        return None
    switched_off = [kind for kind in ("ssl", "sasl") if kind.upper() not in protocol]
    advice = " Check security.protocol." if any(key.partition(".")[0] in switched_off for key in keys) else ""
    return f"Ignoring these client properties: {words.some(names, 20)}.{advice}"
