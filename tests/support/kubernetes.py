"""A real API server and controller manager, and a stand-in for the kubelet that runs a sandbox broker for each pod."""

import json
import ssl
import threading
from contextlib import ExitStack, contextmanager

import httpx2

from tests.support.certificates import Authority
from tests.support.live_kafka import wait_until
from tests.support.servers import background, free_port

NEEDS = ("etcd", "kube-apiserver", "kube-controller-manager")
_STUCK = {
    "crashing": {"containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]},
    "absent": {"phase": "Pending", "containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]},
    "huge": {
        "phase": "Pending",
        "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}],
    },
}


class Kubernetes:
    def __init__(self, folder):
        self.folder, self.authority, self.url = folder, Authority(folder), f"https://127.0.0.1:{free_port()}"
        self.serving = self.authority.issue("server")
        self.admin = self.kubeconfig("admin", "system:masters")
        context = ssl.create_default_context(cafile=self.authority.file)
        context.load_cert_chain(folder / "admin.crt", folder / "admin.key")
        self.client = httpx2.Client(base_url=self.url, verify=context, trust_env=False, timeout=30)

    def kubeconfig(self, user, group=None):
        certificate, key = map(str, self.authority.issue(user, group))
        config = {
            "clusters": [
                {"name": "c", "cluster": {"server": self.url, "certificate-authority": str(self.authority.file)}}
            ],
            "users": [{"name": "u", "user": {"client-certificate": certificate, "client-key": key}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "c",
        }
        (self.folder / f"{user}.json").write_text(json.dumps({"apiVersion": "v1", "kind": "Config"} | config))
        return self.folder / f"{user}.json"

    def create(self, resource, namespace=None, expect=201):
        version, kind = resource["apiVersion"], resource["kind"].lower()
        path = (
            f"/{'apis' if '/' in version else 'api'}/{version}{f'/namespaces/{namespace}' if namespace else ''}/{kind}s"
        )
        response = self.client.post(path, json=resource, params={"fieldValidation": "Strict"})
        assert expect in (None, response.status_code), response.text
        return response

    def patch(self, path, change):
        return self.client.patch(path, json=change, headers={"Content-Type": "application/merge-patch+json"})

    def define(self, group, kind):
        version = {"name": "v1beta2", "served": True, "storage": True}
        version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [version],
        }
        self.create(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"{kind.lower()}s.{group}"},
                "spec": spec,
            }
        )
        wait_until(lambda: self.client.get(f"/apis/{group}/v1beta2/{kind.lower()}s").is_success)

    def pods(self, namespace):
        return {
            pod["metadata"]["name"]: pod
            for pod in self.client.get(f"/api/v1/namespaces/{namespace}/pods").json()["items"]
        }

    def ready(self):
        try:
            return self.client.get("/readyz").is_success
        except httpx2.TransportError:
            return False


@contextmanager
def kubernetes(folder):
    cluster, (store, peer) = Kubernetes(folder), (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    certificate, key = cluster.serving
    programs = {
        "etcd": {
            "data-dir": folder / "etcd",
            "listen-client-urls": store,
            "advertise-client-urls": store,
            "listen-peer-urls": peer,
            "unsafe-no-fsync": "true",
        },
        "kube-apiserver": {
            "etcd-servers": store,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": cluster.url.rpartition(":")[2],
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "client-ca-file": cluster.authority.file,
            "authorization-mode": "RBAC",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-account-issuer": cluster.url,
            "service-cluster-ip-range": "10.0.0.0/24",
            "disable-admission-plugins": "ServiceAccount",
        },
        "kube-controller-manager": {
            "kubeconfig": cluster.admin,
            "controllers": "statefulset,disruption",
            "leader-elect": "false",
            "secure-port": 0,
        },
    }
    with ExitStack() as stack:
        for program, flags in programs.items():
            stack.enter_context(
                background(folder / f"{program}.log", program, *(f"--{k}={v}" for k, v in flags.items()))
            )
            wait_until(lambda program=program: program == "etcd" or cluster.ready(), program)
        yield cluster
        cluster.client.close()


@contextmanager
def kubelet(cluster, namespace, sandbox):
    """Pod N runs broker N + 1. An image named as in _STUCK never starts. The first pods adopt the running brokers."""
    over, running, failures = threading.Event(), {}, []

    def tend(pod):
        name, uid, image = pod["metadata"]["name"], pod["metadata"]["uid"], pod["spec"]["containers"][0]["image"]
        broker, path = int(name.rpartition("-")[2]) + 1, f"/api/v1/namespaces/{namespace}/pods/{name}"
        if "deletionTimestamp" in pod["metadata"]:
            sandbox.stop(broker)
            cluster.client.request("DELETE", path, json={"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
            return
        if running.get(broker) != uid:
            running[broker] = uid
            sandbox.stop(broker) if image in _STUCK else sandbox.start(broker, wait=False)
        ready = image not in _STUCK and sandbox.serves(broker)
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]} | _STUCK.get(image, {})
        containers = [
            {"name": "kafka", "image": image, "imageID": "", "ready": False, "restartCount": 0} | each
            for each in status.get("containerStatuses", ())
        ]
        cluster.patch(
            f"{path}/status", {"metadata": {"uid": uid}, "status": status | {"containerStatuses": containers}}
        )

    def loop():
        try:
            while not over.wait(0.3):
                for pod in cluster.pods(namespace).values():
                    tend(pod)
        except Exception as error:  # noqa: BLE001 - raised again below
            failures.append(error)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
    assert not failures
