"""A cluster with TLS, SASL and an authorizer, reached through the properties that operators have."""

import base64
import json
import re
import subprocess
import time
from contextlib import closing
from functools import partial

import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from rackwise.model.admin import Cause
from rackwise.model.connection import Connection
from rackwise.model.errors import Denied
from rackwise.model.record import RECORD_CONFIGS, RECORD_TOPIC, hidden_record_holders
from rackwise.sandbox import Layout
from tests.support.certificates import KEY_PASSWORD, STORE_PASSWORD, Authority
from tests.support.clients import consuming, writing
from tests.support.command import PROGRAM
from tests.support.operating import SAFE, history, min_isr, producing, reassignment, settled, unthrottled
from tests.support.servers import answering
from tests.support.stage import LiveStage

PASSWORD = "pass word 3"
SECRETS = (PASSWORD, STORE_PASSWORD, KEY_PASSWORD, "client-secret-4")
MODULE = "org.apache.kafka.common.security.{}LoginModule required"
CLUSTER = ResourcePattern(ResourceType.CLUSTER, "kafka-cluster")
RECORD = ResourcePattern(ResourceType.TOPIC, RECORD_TOPIC)


def secured(folder):
    authority = Authority(folder)
    Authority(folder, "intermediate", authority).issue("broker")
    authority.issue("admin")
    authority.jks("admin")
    authority.trust_store("PKCS12")
    return Layout(
        racks=("a", "b", "a"),
        version="4.4.0",
        listeners={"MUTUAL": "SSL", "SASL": "SASL_SSL"},
        settings={
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:CN=admin;User:admin",
            "ssl.keystore.location": str(folder / "broker.p12"),
            "ssl.keystore.password": STORE_PASSWORD,
            "ssl.truststore.location": str(authority.trust_store("JKS")),
            "ssl.truststore.password": STORE_PASSWORD,
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.sasl.ssl.enabled.protocols": "TLSv1.2",
            "delegation.token.secret.key": "token-secret-5",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl.plain.sasl.jaas.config": MODULE.format("plain.Plain") + f' user_admin="{PASSWORD}";',
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": MODULE.format("scram.Scram") + ";",
            "listener.name.sasl.oauthbearer.sasl.jaas.config": MODULE.format("oauthbearer.OAuthBearer")
            + ' unsecuredLoginStringClaim_sub="b";',
        },
    )


pytestmark = pytest.mark.live(layout=secured)


@pytest.fixture
def source(kafka, tmp_path):
    def flags(listener, properties):
        (tmp_path / "client.properties").write_text(properties.replace("DIR", str(kafka.files)))
        return "-b", kafka.address(1, listener), "-F", tmp_path / "client.properties"

    return flags


def java(trust, keys):
    return (
        f"security.protocol=SSL\nssl.truststore.location=DIR/{trust}\nssl.truststore.password={STORE_PASSWORD}\n"
        f"ssl.keystore.location=DIR/{keys}\nssl.keystore.password={STORE_PASSWORD}\n"
    )


def sasl(mechanism, options):
    jaas = f"sasl.jaas.config=a.Module required \\\n  {options};\n"
    return f"security.protocol=SASL_SSL\nssl.ca.location=DIR/ca.crt\nsasl.mechanism={mechanism}\n{jaas}"


ADMIN = sasl("PLAIN", f'username="admin" password="{PASSWORD}"')


def new_user(kafka, name):
    """The client properties of a SCRAM user with no ACL."""
    user = "--entity-type", "users", "--entity-name", name, "--add-config", f"SCRAM-SHA-512=[password={PASSWORD}]"
    assert kafka.tool("kafka-configs", "--bootstrap-server", kafka.bootstrap, "--alter", *user).returncode == 0
    return sasl("SCRAM-SHA-512", f'username="{name}" password="{PASSWORD}"')


def allow(kafka, user, resource, *operations):
    acls = [ACL(f"User:{user}", "*", operation, ACLPermissionType.ALLOW, resource) for operation in operations]
    kafka.admin().create_acls(acls)


def test_mutual_tls_with_every_kind_of_store(kafka, rackwise, source):
    def inline(name):
        return " \\\n".join((kafka.files / name).read_text().splitlines())

    for properties in (
        java("trust.jks", "admin.jks") + f"ssl.key.password={KEY_PASSWORD}\n",
        java("trust.pkcs12", "admin.p12"),
        "security.protocol=ssl\nssl.ca.location=DIR/ca.crt\nssl.certificate.location=DIR/admin.crt\nssl.key.location=DIR/admin.key",
        f"security.protocol=SSL\nssl.truststore.certificates={inline('ca.crt')}\n"
        f"ssl.keystore.certificate.chain={inline('admin.crt')}\nssl.keystore.key={inline('admin.key')}",
    ):
        assert len(rackwise("snapshot", *source("MUTUAL", properties)).json["brokers"]) == 3


@pytest.mark.parametrize(
    ("listener", "properties", "status", "sentence"),
    [
        ("MUTUAL", java("trust.jks", "admin.jks"), 2, "Check ssl.key.password"),
        ("MUTUAL", java("trust.jks", "admin.p12") + "ssl.keystore.password=x", 2, "password is wrong"),
        ("MUTUAL", java("trust.jks", "admin.p12") + "ssl.truststore.password=x", 2, "password is wrong"),
        ("MUTUAL", "security.protocol=SSL", 3, "is not trusted"),
        ("MUTUAL", "security.protocol=SSL\nssl.ca.location=DIR/ca.crt", 3, "certificate"),
        ("MUTUAL", "", 3, "security.protocol=PLAINTEXT"),
        ("SASL", sasl("PLAIN", 'username="admin" password="wrong"'), 3, "did not accept the credentials"),
        ("SASL", sasl("SCRAM-SHA-256", 'username="admin" password="wrong"'), 3, "sasl.mechanism"),
        ("SASL", ADMIN + "ssl.enabled.protocols=TLSv1.3", 3, "Check ssl.enabled.protocols"),
        ("SASL", ADMIN + "ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", 3, "ssl.cipher.suites"),
    ],
)
def test_what_is_wrong_is_said_in_one_line(kafka, rackwise, source, listener, properties, status, sentence):
    said = rackwise("status", *source(listener, properties), expect=status).err
    assert sentence in said and said.count("\n") == 1
    assert not any(secret in said for secret in SECRETS)


def test_an_intermediate_alone_is_trusted_and_chosen_ciphers_are_spoken(kafka, rackwise, source):
    for listener, properties in (
        ("SASL", ADMIN.replace("ca.crt", "intermediate.crt")),
        ("SASL", ADMIN + "ssl.cipher.suites=TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"),
        ("MUTUAL", java("trust.jks", "admin.p12") + "ssl.cipher.suites=TLS_AES_256_GCM_SHA384"),
    ):
        assert len(rackwise("snapshot", *source(listener, properties)).json["brokers"]) == 3


def test_one_file_with_providers_serves_kafkas_tool_and_us_and_its_token_logs_in(
    kafka, rackwise, source, tmp_path, monkeypatch
):
    (tmp_path / "secrets").write_text(f"password={PASSWORD}\n")
    (tmp_path / "user").write_text("admin")
    monkeypatch.setenv("AUTHORITY", str(kafka.files / "ca.crt"))
    kinds = {"file": "File", "dir": "Directory", "env": "EnvVar"}
    properties = [
        "config.providers=file,dir,env",
        *(
            f"config.providers.{n}.class=org.apache.kafka.common.config.provider.{kinds[n]}ConfigProvider"
            for n in kinds
        ),
        "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN",
        "ssl.truststore.type=PEM\nssl.truststore.location=${env:AUTHORITY}",
        f'sasl.jaas.config={MODULE.format("plain.Plain")} username="${{dir:{tmp_path}:user}}" \\',
        f'  password="${{file:{tmp_path}/secrets:password}}";',
    ]
    _, address, _, file = flags = source("SASL", "\n".join(properties))
    rackwise("status", *flags)
    create = "--bootstrap-server", address, "--command-config", str(file), "--create", "--max-life-time-period", "-1"
    made = kafka.tool("org.apache.kafka.tools.DelegationTokenCommand", *create)
    token, hmac = re.search(r"^(\S+) +(\S+) +User:admin", made.stdout, re.MULTILINE).groups()
    as_token = source("SASL", sasl("SCRAM-SHA-512", f'username="{token}" password="{hmac}" tokenauth="true"'))
    kafka.wait_until(lambda: rackwise("status", *as_token, expect=None).status == 0, "the token to spread", 20)
    as_user = source("SASL", sasl("SCRAM-SHA-512", f'username="{token}" password="{hmac}"'))
    assert "did not accept the credentials" in rackwise("status", *as_user, expect=3).err


def test_plain_and_oauth(kafka, rackwise, source):
    rackwise("status", *source("SASL", ADMIN))

    def token(headers, body):
        if base64.b64decode(headers["Authorization"].split()[1]) != b"me:client-secret-4" or "scope=kafka" not in body:
            return 401, "{}"
        parts = {"alg": "none"}, {"sub": "admin", "iat": int(time.time()) - 60, "exp": int(time.time()) + 600}
        jwt = "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)
        return 200, json.dumps({"access_token": jwt, "expires_in": 600})

    with answering(token) as url:
        endpoint = f"sasl.oauthbearer.token.endpoint.url={url}/token"
        rackwise(
            "status",
            *source("SASL", sasl("OAUTHBEARER", 'clientId=me clientSecret="client-secret-4" scope=kafka') + endpoint),
        )
        wrong = source("SASL", sasl("OAUTHBEARER", 'clientId=me clientSecret="other"') + endpoint)
        assert "answered 401" in rackwise("status", *wrong, expect=3).err


def test_scram_with_each_acl_named_until_apply_works_and_no_secret_shown(kafka, rackwise, source, tmp_path):
    topic = kafka.create_topic([(1, 2)], SAFE)
    flags = source("SASL", new_user(kafka, "ops"))
    command = "apply", reassignment(tmp_path / "p.json", topic, (3, 2)), *flags, "--yes"
    on_topic = ResourcePattern(ResourceType.TOPIC, topic)
    ladder = [
        ("Describe on the cluster", ACLOperation.DESCRIBE, CLUSTER),
        (f"Describe on topic {topic}", ACLOperation.DESCRIBE, on_topic),
        (f"DescribeConfigs on topic {topic}", ACLOperation.DESCRIBE_CONFIGS, on_topic),
        ("Alter on the cluster", ACLOperation.ALTER, CLUSTER),
        (f"AlterConfigs on the cluster and topic {topic}", ACLOperation.ALTER_CONFIGS, CLUSTER),
        (f"AlterConfigs on topic {topic}", ACLOperation.ALTER_CONFIGS, on_topic),
    ]
    for named, operation, resource in ladder:
        kafka.wait_until(lambda named=named: f"lack the ACL {named}" in rackwise(*command, expect=3).prose, named, 20)
        allow(kafka, "ops", resource, operation)
    kafka.wait_until(lambda: rackwise(*command, "--dry-run", expect=None).status == 0, seconds=20)

    ran = subprocess.run(
        [*PROGRAM, *map(str, command), "--debug", "--verbose", "--json"], capture_output=True, text=True, check=True
    )
    assert "lack the ACL Read on group rackwise" in " ".join(ran.stderr.split())
    assert "MetadataRequest" in ran.stderr and settled(kafka, topic, [(3, 2)])
    stored = "".join(path.read_text() for path in (tmp_path / "state").rglob("*.json"))
    assert not any(secret in ran.stdout + ran.stderr + stored + rackwise("snapshot", *flags).out for secret in SECRETS)


@pytest.mark.spoils  # its group makes the offsets topic, which stays, and which other tests' users may not describe
def test_measuring_needs_describe_on_every_group_and_no_right_to_read(kafka, rackwise, source):
    def sampled():
        ran = rackwise("snapshot", *flags, "--sample", "7s", "--look-back", "1h", expect=None)
        return ran.status == 0 and (ran, next(p for p in ran.json["partitions"] if p["topic"] == topic))

    topic, flags = kafka.create_topic([(1, 2)]), source("SASL", new_user(kafka, "meter"))
    allow(kafka, "meter", CLUSTER, ACLOperation.DESCRIBE)
    allow(
        kafka, "meter", ResourcePattern(ResourceType.TOPIC, "*"), ACLOperation.DESCRIBE_CONFIGS, ACLOperation.DESCRIBE
    )
    with writing(kafka, topic, [2]), consuming(kafka, "billing", topic):
        ran, partition = kafka.wait_until(sampled)
        assert partition["bytes_in"] > 0 and "bytes_out" not in partition
        assert "Reads are unknown. Cannot read commits: these credentials lack the ACL Describe on group" in ran.prose
        allow(kafka, "meter", ResourcePattern(ResourceType.GROUP, "*"), ACLOperation.DESCRIBE)
        kafka.wait_until(lambda: (found := sampled()[1]).get("bytes_out") == found["bytes_in"], "reads")


def test_the_record_is_no_obstacle_to_credentials_without_it_and_needs_three_acls(kafka, rackwise, source):
    flags = source("SASL", new_user(kafka, "keeper"))
    login = {"sasl.mechanism": "SCRAM-SHA-512", "sasl.username": "keeper", "sasl.password": PASSWORD}
    login |= {"security.protocol": "SASL_SSL", "ssl.ca.location": str(kafka.files / "ca.crt")}
    grant = partial(allow, kafka, "keeper")

    def may(*operations):
        kafka.wait_until(lambda: cluster.rights([RECORD_TOPIC]).topics[RECORD_TOPIC] == set(operations), seconds=20)

    def denied(operation, call):
        with pytest.raises(Denied, match=f"lack the ACL {operation} on topic {RECORD_TOPIC}"):
            call()

    grant(CLUSTER, ACLOperation.DESCRIBE, ACLOperation.DESCRIBE_CONFIGS)
    kafka.wait_until(lambda: rackwise("snapshot", *flags, expect=None).status == 0, seconds=20)
    stage = LiveStage(kafka, Connection((flags[1],), login))
    with closing(stage.cluster) as cluster:
        read, write = partial(cluster.read_record, 0), partial(cluster.append_record, [(b"a", b"1")])
        may()
        denied("Read", read)
        assert cluster.create_topic(RECORD_TOPIC, [(1, 2)], RECORD_CONFIGS).cause is Cause.DENIED

        kafka.create_topic([(1, 2)], RECORD_CONFIGS, name=RECORD_TOPIC)
        hidden = cluster.snapshot()
        assert (RECORD_TOPIC in hidden.topic, hidden.missing, hidden_record_holders(hidden)) == (False, (), {1, 2})
        rackwise("ok-to-stop", 1, *flags)
        rackwise("check", "--empty", 3, *flags)
        assert RECORD_TOPIC in rackwise("check", "--empty", 2, *flags, expect=1).prose

        grant(RECORD, ACLOperation.DESCRIBE)  # as those have who may describe every topic
        may("Describe")
        assert cluster.snapshot().topic[RECORD_TOPIC].min_isr is None
        denied("Read", read)
        denied("Write", write)

        kafka.admin().delete_topics([RECORD_TOPIC])
        kafka.wait_until(lambda: RECORD_TOPIC not in cluster.snapshot().topic)
        assert read() is None
        grant(RECORD, ACLOperation.READ, ACLOperation.WRITE, ACLOperation.CREATE)
        may("Describe", "Read", "Write", "Create")
        stage.record((1, 2))
        assert (write(), read().messages) == (0, ((0, b"a", b"1"),))


def test_credentials_without_the_records_acls_use_the_local_journal_until_they_get_them(
    kafka, rackwise, source, switch_machine, tmp_path
):
    topic, flags = kafka.create_topic([(1,)], SAFE), source("SASL", new_user(kafka, "mover"))
    grant, describing = partial(allow, kafka, "mover"), (ACLOperation.DESCRIBE, ACLOperation.DESCRIBE_CONFIGS)
    grant(ResourcePattern(ResourceType.GROUP, "rackwise"), ACLOperation.READ)
    grant(ResourcePattern(ResourceType.TOPIC, "*"), *describing)
    grant(ResourcePattern(ResourceType.TOPIC, topic), ACLOperation.ALTER_CONFIGS)
    grant(CLUSTER, *describing, ACLOperation.ALTER, ACLOperation.ALTER_CONFIGS)
    apply = "apply", reassignment(tmp_path / "p.json", topic, (1, 2, 3)), *flags, "--yes"
    cost = "Using the local journal alone, so only this machine can resume, undo or show the run"

    def says_once_granted(sentence):
        kafka.wait_until(lambda: sentence in rackwise(*apply, "--dry-run", expect=None).prose, sentence, 20)

    says_once_granted(cost)
    with producing(kafka, topic):
        said = rackwise(*apply).prose
    assert cost in said and f"lack the ACL Read on topic {RECORD_TOPIC}" in said
    assert settled(kafka, topic, [(1, 2, 3)]) and unthrottled(kafka, topic)
    kafka.wait_until(lambda: min_isr(kafka, topic) == 2, "the min ISR", 10)
    assert RECORD_TOPIC not in kafka.admin().list_topics()
    assert history(rackwise, *flags) == [("apply", "done")]

    grant(RECORD, ACLOperation.READ, ACLOperation.WRITE, ACLOperation.CREATE)
    reassignment(tmp_path / "p.json", topic, (1, 2))
    says_once_granted(f"also creates the topic {RECORD_TOPIC}")
    assert "local journal" not in rackwise(*apply).prose
    assert settled(kafka, topic, [(1, 2)])
    switch_machine()
    assert history(rackwise, *flags) == [("apply", "done")] * 2
