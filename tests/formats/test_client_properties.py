"""References, JAAS, and what is refused or ignored. Nothing here connects."""

import subprocess

import pytest

from rackwise.formats.client_properties import vetted
from rackwise.formats.jaas import parse_jaas
from rackwise.model.errors import BadInput
from tests.support.command import PROGRAM, without_waiting
from tests.support.servers import free_port

PACKAGE = "org.apache.kafka.common.config.provider"
PROVIDERS = {
    "config.providers": "file, dir,env,vault",
    "config.providers.file.class": f"{PACKAGE}.FileConfigProvider",
    "config.providers.dir.class": f"{PACKAGE}.DirectoryConfigProvider",
    "config.providers.env.class": f"{PACKAGE}.EnvVarConfigProvider",
    "config.providers.vault.class": "com.example.Vault",
}
PLAIN = {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN"}


def login(mechanism, module, options):
    return PLAIN | {"sasl.mechanism": mechanism, "sasl.jaas.config": f"a.{module}LoginModule required {options};"}


@pytest.fixture(autouse=True)
def secrets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KAFKA_SECRET", "hunter2")
    (tmp_path / "open").mkdir()
    (tmp_path / "secrets").write_text("password=hunter2\na\\:b=colon\nodd=${env:KAFKA_SECRET}\nurl=hunter2//x\nnone=\n")
    (tmp_path / "open" / "password").write_text("hunter2\n")
    (tmp_path / "open" / "link").symlink_to(tmp_path / "secrets")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${file:secrets:password}", "hunter2"),
        ("${file:secrets:a:b}", "colon"),
        ("${file:secrets:odd}", "${env:KAFKA_SECRET}"),
        ("<${dir:open:password}|${env:KAFKA_SECRET}>", "<hunter2|hunter2>"),
        ("${env::KAFKA_SECRET}", "hunter2"),
        ("${KAFKA_SECRET} ${a:", "${KAFKA_SECRET} ${a:"),
    ],
)
def test_a_reference_resolves_once_as_in_kafka(text, value):
    once = vetted(PROVIDERS | PLAIN | {"sasl.password": text})
    assert once.properties["sasl.password"] == value and once.warning is None
    assert vetted(once.properties) == once


@pytest.mark.parametrize(
    ("text", "settings", "said"),
    [
        ("${file:secrets:pasword}", {}, "no such key"),
        ("${file:secrets:none}", {}, "is empty"),
        ("${file:absent:password}", {}, "Cannot read absent"),
        ("${file:password}", {}, "names no path"),
        ("${file:-:password}", {}, "Cannot read -"),
        ("${dir:open:../secrets}", {}, "directly in the directory"),
        ("${env:UNSET_VARIABLE}", {}, "is not set"),
        ("${env:UNSET_VARIABLE:-hunter2}", {}, "no default"),
        ("${env:KAFKA_SECRET}", {"config.providers.env.param.allowlist.pattern": "KAFKA"}, "does not match"),
        ("${env:KAFKA_SECRET}", {"config.providers.env.param.allowlist.pattern": "("}, "not a regular expression"),
        ("${env:KAFKA_SECRET}", {"config.providers": "file"}, "List it in config.providers"),
        ("${file:open/../secrets:password}", {"config.providers.file.param.allowed.paths": "HERE/open"}, "outside"),
        ("${file:open/link:password}", {"config.providers.file.param.allowed.paths": "HERE/open"}, "outside"),
        ("${file:secrets:password}", {"config.providers.file.param.allowed.paths": "open"}, "must be absolute"),
        ("${vault:kafka:password}", {}, "config.providers.vault.class"),
        ("${hunter2:x}", {}, "config.providers does not list"),
    ],
)
def test_a_reference_that_does_not_resolve_is_never_a_password(text, settings, said, tmp_path):
    settings = {key: value.replace("HERE", str(tmp_path)) for key, value in settings.items()}
    with pytest.raises(BadInput, match=said) as caught:
        vetted(PROVIDERS | PLAIN | settings | {"sasl.password": text})
    assert "sasl.password" in str(caught.value) and "hunter2" not in str(caught.value)


def test_allowed_paths_and_names_resolve_and_an_unused_reference_is_left_alone(tmp_path):
    limits = {
        "config.providers.dir.param.allowed.paths": f"{tmp_path}/secrets,{tmp_path}/open",
        "config.providers.env.param.allowlist.pattern": "^KAFKA_.*",
    }
    given = {"sasl.password": "${dir:open:password}${env:KAFKA_SECRET}", "basic.auth.user.info": "${vault:a:b}"}
    assert vetted(PROVIDERS | PLAIN | limits | given).properties["sasl.password"] == "hunter2hunter2"


@pytest.mark.parametrize(
    "key", ["ssl.truststore.location", "ssl.ca.location", "ssl.keystore.location", "bootstrap.servers"]
)
@pytest.mark.parametrize("reference", ["${file:secrets:url}", "${file:secrets:url}/../../secrets"])
def test_a_resolved_value_is_in_no_message(key, reference, rackwise, tmp_path):
    if reference.endswith("secrets"):
        (tmp_path / "hunter2" / "x").mkdir(parents=True)
    given = PROVIDERS | {"security.protocol": "SSL", "bootstrap.servers": f"127.0.0.1:{free_port()}", key: reference}
    said = rackwise("status", *(f"-X{key}={value}" for key, value in given.items()), expect=2).err
    assert key in said and "hunter2" not in said


def test_a_context_resolves_references_and_hides_the_address_that_one_gives(rackwise, tmp_path, monkeypatch):
    monkeypatch.setenv("BROKERS", address := f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("RACKWISE_CONFIG", str(tmp_path / "config.yaml"))
    properties = PROVIDERS | {"bootstrap.servers": "${env:BROKERS}"}
    (tmp_path / "config.yaml").write_text(str({"contexts": {"prod": {"properties": properties}}}))
    said = rackwise("status", "--context", "prod", "--debug", expect=3).err
    assert "an address in bootstrap.servers refused the connection" in said and address not in said


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("M required a=\"x y\" b='z' c=http://h/p;", {"a": "x y", "b": "z", "c": "http://h/p"}),
        ('M REQUIRED user="new" /* user="old" */; // user="older"', {"user": "new"}),
        (r'M required a="\"\\\t\101;//"', {"a": '"\\\tA;//'}),
        ('M required a="b=c"d=""', {"a": "b=c", "d": ""}),
    ],
)
def test_jaas_options_read_as_in_java(text, options):
    assert parse_jaas(text) == ("M", options, frozenset())


@pytest.mark.parametrize("text", ["M required a=hunter2; N required a=b;", 'M required a="hun"ter2";', "M a=hunter2"])
def test_jaas_that_is_not_one_module_is_refused(text):
    with pytest.raises(BadInput, match="not one login module") as caught:
        parse_jaas(text)
    assert "ter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("given", "named"),
    [
        (login("GSSAPI", "Krb5", 'useKeyTab=true keyTab="hunter2" principal="hunter2"'), "keyTab and principal in"),
        (login("GSSAPI", "Krb5", "useTicketCache=true ticketCache=hunter2"), "ticketCache"),
        (login("GSSAPI", "Krb5", "") | {"sasl.kerberos.keytab": "hunter2"}, "sasl.kerberos.keytab"),
        (login("GSSAPI", "Krb5", "") | {"sasl.kerberos.kinit.cmd": "kinit hunter2"}, "kinit.cmd"),
        (login("", "Plain", "username=a password=hunter2"), "Check sasl.mechanism"),
        (login("GSSAPI", "Vault", ""), "does not know the login module"),
        (login("PLAIN", "Vault", 'username=a password="b" role=hunter2'), "role"),
        (login("PLAIN", "Plain", "username=a password=hunter2 tokenauth=true"), "tokenauth"),
        (login("AWS_MSK_IAM", "IAM", 'awsRoleArn="hunter2"'), "awsRoleArn"),
        (login("AWS_MSK_IAM", "IAM", "") | {"awsRoleArn": '"hunter2";'}, "ends in a backslash"),
        (login("OAUTHBEARER", "OAuthBearer", "oauth.refresh.token=hunter2"), "oauth.refresh.token"),
        (login("OAUTHBEARER", "OAuthBearer", "oauth.ssl.truststore.type=BCFKS"), "oauth.ssl.truststore.type"),
        (login("OAUTHBEARER", "OAuthBearer", "") | {"sasl.oauthbearer.assertion.file": "hunter2"}, "assertion.file"),
        (PLAIN | {"sasl.login.callback.handler.class": "com.example.Handler"}, "sasl.login.callback.handler.class"),
        (PLAIN | {"ssl.keystore.type": "PKCS11"}, "ssl.keystore.type"),
        (PLAIN | {"ssl.crl.location": "hunter2"}, "ssl.crl.location"),
        (PLAIN | {"ssl.engine.factory.class": "com.example.Engine"}, "ssl.engine.factory.class"),
    ],
)
def test_what_would_change_who_logs_in_or_weaken_tls_is_refused_by_name(given, named):
    with pytest.raises(BadInput, match=named) as caught:
        vetted(given)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "given",
    [
        login("SCRAM-SHA-512", "Scram", "username=a password=b tokenauth=true") | {"ssl.keystore.type": "pkcs12"},
        login("GSSAPI", "Krb5", "useTicketCache=true useKeyTab=false serviceName=kafka"),
        login("AWS_MSK_IAM", "IAM", "awsProfileName=ops")
        | {"sasl.client.callback.handler.class": "software.amazon.msk.auth.iam.IAMClientCallbackHandler"},
        login("OAUTHBEARER", "OAuthBearer", "clientId=a clientSecret=b extension_pool=c ssl.truststore.type=PEM")
        | {
            "sasl.login.callback.handler.class": "org.apache.kafka.common.security.oauthbearer."
            "OAuthBearerLoginCallbackHandler"
        },
        dict.fromkeys(["acks", "group.id", "key.serializer", "session.timeout.ms", "schema.registry.url"], "x"),
    ],
)
def test_usual_files_pass_in_silence(given):
    assert vetted(given).warning is None


def test_the_rest_is_named_in_one_warning_that_quotes_no_stray_secret():
    given = login("PLAIN", "Plain", "user_admin=hunter2") | {"ssl.truststore.locaton": "x", "hunter2": ""}
    assert vetted(given).warning == (
        "Ignoring these client properties: ssl.truststore.locaton, user_admin in sasl.jaas.config and 1 line that is "
        "no property."
    )


@pytest.mark.parametrize("options", ["password=my Tail=1 More=2", 'password="my"Tail="1"', 'password="${env:QUOTED}"'])
def test_the_tail_of_a_badly_quoted_password_is_not_named_as_an_option(options, monkeypatch):
    monkeypatch.setenv("QUOTED", 'my" Tail="1')
    warning = vetted(PROVIDERS | login("PLAIN", "Plain", f"odd=1 username=u {options}")).warning
    assert "odd in sasl.jaas.config and options after the password" in warning and "Tail" not in warning


def test_the_warning_reaches_standard_error_once():
    command = [*PROGRAM, "status", "-b", f"127.0.0.1:{free_port()}", "-Xsasl.mechanism=PLAIN", "--json"]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    warning, error = without_waiting(ran.stderr).splitlines()
    assert warning == "Ignoring these client properties: sasl.mechanism. Check security.protocol."
    assert (ran.returncode, ran.stdout) == (3, "") and "refused the connection" in error
