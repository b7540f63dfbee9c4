"""`roll --kubernetes`, the webhook and the manifests, against a real API server."""

import base64
import itertools

import pytest
import yaml

from tests.support.clusters import saved, snapshot
from tests.support.kubernetes import NEEDS, kubelet, kubernetes
from tests.support.live_kafka import wait_until
from tests.support.operating import SAFE, producing, running, settled
from tests.support.servers import ROOT, free_port

pytestmark = [pytest.mark.live("3.7"), pytest.mark.needs(*NEEDS)]
LABELS = {"app": "kafka"}
serial = itertools.count()


def manifests(name):
    return list(yaml.safe_load_all((ROOT / "deploy" / "kubernetes" / name).read_text()))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with kubernetes(tmp_path_factory.mktemp("kubernetes")) as started:
        for group, kind in (("kafka", "KafkaTopic"), ("kafka", "Kafka"), ("core", "StrimziPodSet")):
            started.define(f"{group}.strimzi.io", kind)
        started.create(manifests("roll-rbac.yaml")[1])
        started.create(binding("ClusterRole"))
        started.roller = started.kubeconfig("roller")
        yield started


def binding(kind):
    group = "rbac.authorization.k8s.io"
    reference, subject = {"apiGroup": group, "kind": kind, "name": "rackwise-roll"}, {"kind": "User", "name": "roller"}
    return {
        "apiVersion": f"{group}/v1",
        "kind": f"{kind}Binding",
        "metadata": {"name": "r"},
        "roleRef": reference,
        "subjects": [subject],
    }


@pytest.fixture
def namespace(cluster, monkeypatch):
    """In which rackwise has the least RBAC that the docs give, and no more."""
    name = f"n{next(serial)}"
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    cluster.create(manifests("roll-rbac.yaml")[0], name)
    cluster.create(binding("Role"), name)
    monkeypatch.setenv("KUBECONFIG", str(cluster.roller))
    return name


def template(image):
    return {
        "metadata": {"labels": LABELS},
        "spec": {"nodeName": "here", "containers": [{"name": "kafka", "image": image}]},
    }


class Brokers:
    def __init__(self, cluster, namespace, kafka):
        self.cluster, self.namespace = cluster, namespace
        self.path = f"/apis/apps/v1/namespaces/{namespace}/statefulsets/kafka"
        self.roll = (
            "roll",
            "-b",
            kafka.bootstrap,
            "--kubernetes",
            "app=kafka",
            "--namespace",
            namespace,
            "--node-offset",
            1,
            "--yes",
        )

    def update(self, image):
        generation = self.cluster.patch(self.path, {"spec": {"template": template(image)}}).json()["metadata"][
            "generation"
        ]
        wait_until(lambda: self.cluster.client.get(self.path).json()["status"]["observedGeneration"] == generation)

    def images(self):
        return [pod["spec"]["containers"][0]["image"] for _, pod in sorted(self.cluster.pods(self.namespace).items())]

    def budget(self, most, name="pdb"):
        path, spec = (
            f"/apis/policy/v1/namespaces/{self.namespace}/poddisruptionbudgets/{name}",
            {"maxUnavailable": most, "selector": {"matchLabels": LABELS}},
        )
        self.cluster.client.delete(path)
        self.cluster.create(
            {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec},
            self.namespace,
        )
        wait_until(
            lambda: (
                {"disruptionsAllowed": most, "currentHealthy": 4}.items()
                <= self.cluster.client.get(path).json()["status"].items()
            )
        )


@pytest.fixture
def brokers(cluster, namespace, kafka):
    spec = {"replicas": 4, "selector": {"matchLabels": LABELS}, "template": template("v1")}
    spec |= {"updateStrategy": {"type": "OnDelete"}, "podManagementPolicy": "Parallel"}
    cluster.create(
        {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "kafka"}, "spec": spec}, namespace
    )
    found = Brokers(cluster, namespace, kafka)
    with kubelet(cluster, namespace, kafka):
        wait_until(lambda: cluster.client.get(found.path).json()["status"].get("readyReplicas") == 4)
        yield found


def test_outdated_pods_roll_within_their_budget_and_no_write_is_refused(kafka, rackwise, brokers):
    topic, single = kafka.create_topic([(1, 2, 3), (4, 3, 2)], SAFE), kafka.create_topic([(4,)])
    unnoticed = "--relocate", single, "--drain-leaders", "--warm-up", 0
    assert "Every pod is up to date" in rackwise(*brokers.roll).out
    brokers.update("v2")
    brokers.budget(0)
    assert "budget pdb allows no eviction" in rackwise(*brokers.roll, *unnoticed, "--timeout", "10s", expect=1).prose
    assert brokers.images() == ["v1"] * 4
    brokers.budget(1)
    with producing(kafka, topic, single):
        ran = rackwise(*brokers.roll, *unnoticed, "--no-canary", "--json")
    assert ran.json["relocation"]["copies"] == 2 and "Handing over" in ran.prose
    assert settled(kafka, topic, [(1, 2, 3), (4, 3, 2)]) and settled(kafka, single, [(4,)])
    assert sorted(ran.json["batches"]) == [[1], [2], [3], [4]] and "Batches shrink to 1" in ran.prose
    assert brokers.images() == ["v2"] * 4


def test_a_stuck_pod_halts_the_roll_until_an_update_would_mend_it(
    kafka, rackwise, brokers, switch_machine, monkeypatch
):
    monkeypatch.setattr("rackwise.control.roll.returning.STUCK_SECONDS", 3.0)
    kafka.create_topic([(1, 2, 3)], SAFE)
    brokers.update("crashing")
    assert "(crash-looping) after its restart" in rackwise(*brokers.roll, "--timeout", "16s", expect=3).prose
    (stuck,) = [n for n, image in enumerate(brokers.images()) if image != "v1"]
    for image, said in (("absent", "image not pulled"), ("huge", "unschedulable")):
        brokers.update(image)
        assert f"({said}) after its restart" in rackwise(*brokers.roll, "--timeout", "16s", expect=3).prose
        assert brokers.images() == ["v1"] * stuck + [image] + ["v1"] * (3 - stuck)
    switch_machine()
    unaware = *brokers.roll, "--journal", "local"  # as a roll finds it that knows nothing of the one before
    assert f"Node {stuck + 1} is stuck (unschedulable), and this roll" in rackwise(*unaware, expect=1).err
    brokers.update("v1")
    assert rackwise(*unaware, "--json").json["batches"] == [[stuck + 1]]
    assert brokers.images() == ["v1"] * 4


def test_a_pod_under_two_budgets_is_refused_with_the_fix(kafka, rackwise, cluster, namespace, brokers):
    brokers.update("v2")
    for name in ("pdb", "other"):
        brokers.budget(1, name)
    assert "several disruption budgets select pod kafka-" in rackwise(*brokers.roll, expect=1).prose
    assert brokers.images() == ["v1"] * 4


def test_there_are_never_two_rollers(kafka, rackwise, cluster, namespace, brokers):
    cluster.patch(brokers.path, {"spec": {"updateStrategy": {"type": "RollingUpdate"}}})
    assert "OnDelete" in rackwise(*brokers.roll, expect=1).err


def test_strimzi_must_be_paused_and_its_drain_cleaner_gone(kafka, rackwise, cluster, namespace):
    def pod(n, revision, resources="new"):
        return {
            "name": f"my-pool-{n}",
            "labels": {"strimzi.io/cluster": "my"},
            "annotations": {"strimzi.io/revision": revision, "strimzi.io/resource-revision": resources},
        }

    wanted = {"pods": [{"metadata": pod(n, "new")} for n in (1, 2, 3)]}
    owner = {"apiVersion": "core.strimzi.io/v1beta2", "kind": "StrimziPodSet"}
    uid = cluster.create(owner | {"metadata": {"name": "my-pool"}, "spec": wanted}, namespace).json()["metadata"]["uid"]
    for n, *revisions in ((1, "new"), (2, "old"), (3, "new", "old")):
        metadata = pod(n, *revisions) | {"ownerReferences": [owner | {"name": "my-pool", "uid": uid}]}
        cluster.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template("v1")["spec"]}, namespace
        )
    cluster.create({"apiVersion": "kafka.strimzi.io/v1beta2", "kind": "Kafka", "metadata": {"name": "my"}}, namespace)
    roll = (
        "roll",
        "-b",
        kafka.bootstrap,
        "--kubernetes",
        "strimzi.io/cluster in (my)",
        "--namespace",
        namespace,
        "--dry-run",
        "--json",
    )
    assert "kubectl annotate kafka my strimzi.io/pause-reconciliation=true" in rackwise(*roll, expect=1).err
    paused = {
        "metadata": {"annotations": {"strimzi.io/pause-reconciliation": "true"}},
        "status": {"conditions": [{"type": "ReconciliationPaused", "status": "True"}]},
    }
    cluster.patch(f"/apis/kafka.strimzi.io/v1beta2/namespaces/{namespace}/kafkas/my", paused)
    assert sorted(node for batch in rackwise(*roll).json["batches"] for node in batch) == [2, 3]
    (cleaner,) = manifests("webhook.yaml")
    cleaner["metadata"]["name"] = "strimzi-drain-cleaner"
    cleaner["webhooks"][0]["rules"] = [
        {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}
    ]
    cleaner["webhooks"][0]["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    cluster.create(cleaner)
    assert "Drain Cleaner" in rackwise(*roll, expect=1).err
    cluster.client.delete("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/strimzi-drain-cleaner")


def test_the_api_server_takes_our_manifests_and_calls_the_webhook(cluster, namespace, tmp_path):
    for resource in manifests("watch.yaml"):
        cluster.create(resource, namespace)
    port, (hook,) = free_port(), manifests("webhook.yaml")
    authority = base64.b64encode(cluster.authority.file.read_bytes()).decode()
    hook["webhooks"][0]["clientConfig"] = {"url": f"https://127.0.0.1:{port}/admit/kafkatopic", "caBundle": authority}
    cluster.create(hook)
    (tmp_path / "policy.yaml").write_text(manifests("watch.yaml")[0]["data"]["policy.yaml"])
    source = (
        "--snapshot",
        saved(tmp_path / "s.json", snapshot("abc", {"old": [(1, 2, 3)]})),
        "--policy",
        tmp_path / "policy.yaml",
    )

    def create(replicas):
        topic = {
            "metadata": {"generateName": "orders"},
            "spec": {"topicName": "orders", "partitions": 3, "replicas": replicas},
        }
        return cluster.create({"apiVersion": "kafka.strimzi.io/v1beta2", "kind": "KafkaTopic"} | topic, namespace, None)

    with running("watch", *source, "--listen", port, "--tls-cert", cluster.serving[0], "--tls-key", cluster.serving[1]):
        wait_until(lambda: "must have a replication factor of at least 3" in create(2).text)
        assert create(3).status_code == 201
