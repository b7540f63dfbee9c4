"""Restart a node by evicting its pod, for StatefulSets with the OnDelete strategy and for Strimzi's pods.

An eviction respects disruption budgets, and names the pod's UID so that it can never hit the pod's successor.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2 as httpx
from lightkube import ApiError, Client, ConfigError, KubeConfig
from lightkube.generic_resource import create_namespaced_resource
from lightkube.models.meta_v1 import DeleteOptions, ObjectMeta, Preconditions
from lightkube.resources.admissionregistration_v1 import ValidatingWebhookConfiguration
from lightkube.resources.apps_v1 import StatefulSet
from lightkube.resources.core_v1 import Pod
from lightkube.resources.policy_v1 import PodDisruptionBudget

from rackwise.model.action import NodeAction
from rackwise.model.admin import Cause, Rejection
from rackwise.model.errors import BadInput, Denied, Refused, Unfinished, Unreachable
from rackwise.model.nodes import DisruptionBudget, NodeReport, Restart
from rackwise.model.snapshot import Snapshot

TIMEOUT_SECONDS = 10
_STUCK = {
    "CrashLoopBackOff": "crash-looping",
    "ImagePullBackOff": "image not pulled",
    "ErrImagePull": "image not pulled",
    "InvalidImageName": "image not pulled",
    "CreateContainerConfigError": "its container cannot be configured",
}
_PAUSE = "strimzi.io/pause-reconciliation"
_STRIMZI_REVISIONS = ("strimzi.io/revision", "strimzi.io/resource-revision")  # the second covers CPU and memory
_STRIMZI_VERSIONS = ("v1", "v1beta2")
Revision = tuple[str | None, ...]


class KubernetesDriver:
    def __init__(self, selector: str, namespace: str | None, offset: int = 0, label: str | None = None) -> None:
        """A pod's node id is the value of `label`, or else its ordinal plus `offset`."""
        try:
            self._client: Any = Client(KubeConfig.from_env(), namespace, timeout=httpx.Timeout(TIMEOUT_SECONDS))
        except (ConfigError, OSError, KeyError, TypeError, ValueError, AttributeError):
            raise BadInput("Found no usable Kubernetes configuration. Set KUBECONFIG, or run in a pod.") from None
        self._selector, self._offset, self._label = _parse_selector(selector), offset, label
        self._pods: dict[int, Any] = {}
        self.observe(None)
        if not self._pods:
            raise BadInput(f"--kubernetes: no pod in namespace {self._client.namespace} matches {selector!r}.")
        self.require_sole_roller()

    def observe(self, snapshot: Snapshot | None) -> Mapping[int, NodeReport]:
        with _api_errors("list pods and their owners"):
            pods: dict[int, Any] = {}
            for pod in self._client.list(Pod, labels=self._selector):
                if (other := pods.setdefault(self._node(pod), pod)) is not pod:
                    raise BadInput(
                        f"Pods {other.metadata.name} and {pod.metadata.name} both seem to be node {self._node(pod)}. "
                        "Narrow the selector, or pass --node-label."
                    )
            owners = {owner: self._revisions(*owner) for owner in set(map(_owner, pods.values()))}
            budgets = list(self._client.list(PodDisruptionBudget))
        missing = {node: NodeReport(ready=False) for node in self._pods if node not in pods}
        self._pods |= pods
        return missing | {node: _report(pod, owners[_owner(pod)], budgets) for node, pod in pods.items()}

    def perform(self, action: NodeAction) -> Mapping[int, Rejection]:
        if not isinstance(action, Restart):
            return {}
        try:
            self.require_sole_roller()
        except (Refused, Unfinished) as error:
            cause = Cause.UNAVAILABLE if isinstance(error, Unreachable) else Cause.INVALID
            return dict.fromkeys(action.nodes, Rejection(cause, str(error).rstrip(".")))
        return {node: rejection for node in action.nodes if (rejection := self._evict(self._pods[node].metadata))}

    def close(self) -> None:
        self._client.close()

    def require_sole_roller(self) -> None:
        """Refuse if Strimzi's operator or its Drain Cleaner could restart these pods as well."""
        strimzi = [pod for pod in self._pods.values() if "strimzi.io/cluster" in (pod.metadata.labels or {})]
        for name in sorted({pod.metadata.labels["strimzi.io/cluster"] for pod in strimzi}):
            with _api_errors("read the Kafka resource"):
                kafka = self._strimzi("kafka.strimzi.io", "Kafka", "kafkas", name)
            conditions = (kafka.get("status") or {}).get("conditions") or ()
            asked = (kafka["metadata"].get("annotations") or {}).get(_PAUSE) == "true"
            if not asked or not any(
                c.get("type") == "ReconciliationPaused" and c.get("status") == "True" for c in conditions
            ):
                raise Refused(
                    f"Strimzi's operator may roll these pods too. Pause it with `kubectl annotate kafka {name} "
                    f"{_PAUSE}=true`, and wait for the condition ReconciliationPaused."
                )
        with _api_errors("list validating webhooks"):
            for hooks in self._client.list(ValidatingWebhookConfiguration) if strimzi else ():
                names = " ".join([hooks.metadata.name, *(hook.name for hook in hooks.webhooks or ())])
                rules = [rule for hook in hooks.webhooks or () for rule in hook.rules or ()]
                if re.search("drain-?cleaner", names) and any("pods/eviction" in (r.resources or ()) for r in rules):
                    raise Refused(
                        "Strimzi's Drain Cleaner would take over the evictions. For the length of the roll, save and "
                        f"delete the ValidatingWebhookConfiguration {hooks.metadata.name}."
                    )

    def _node(self, pod: Any) -> int:
        name = pod.metadata.name
        text = (pod.metadata.labels or {}).get(self._label, "") if self._label else name.rpartition("-")[2]
        if not text.isdecimal():
            where = f"its label {self._label}" if self._label else "the end of its name"
            raise BadInput(f"Pod {name} has no node id at {where}. Narrow the selector, or pass --node-label.")
        return int(text) + (0 if self._label else self._offset)

    def _revisions(self, kind: str, name: str) -> Mapping[str, Revision]:
        """The revision that each pod should have, by its name. A StatefulSet has one for all pods, under the key ""."""
        if kind == "StrimziPodSet":
            pods = self._strimzi("core.strimzi.io", kind, "strimzipodsets", name)["spec"]["pods"]
            return {p["metadata"]["name"]: _strimzi_revision(p["metadata"].get("annotations")) for p in pods}
        owner = self._client.get(StatefulSet, name)
        if owner.spec.updateStrategy.type != "OnDelete":
            raise Refused(f"StatefulSet {name} rolls its own pods. Set its updateStrategy to OnDelete first.")
        if owner.status.observedGeneration != owner.metadata.generation:
            raise Unreachable(f"Kubernetes has not yet taken in the last change to StatefulSet {name}. Try again.")
        return {"": (owner.status.updateRevision,)}

    def _strimzi(self, group: str, kind: str, plural: str, name: str) -> Any:
        for version in _STRIMZI_VERSIONS:
            try:
                return self._client.get(create_namespaced_resource(group, version, kind, plural), name).to_dict()
            except httpx.HTTPStatusError as error:
                if error.response.status_code != 404:
                    raise
        raise Refused(f"The pods belong to Strimzi, but its {kind} {name} cannot be found.")

    def _evict(self, pod: Any) -> Rejection | None:
        eviction = Pod.Eviction(
            metadata=ObjectMeta(name=pod.name, namespace=pod.namespace),
            deleteOptions=DeleteOptions(preconditions=Preconditions(uid=pod.uid)),
        )
        try:
            self._client.create(eviction, pod.name)
        except ApiError as error:
            return self._not_evicted(pod, error)
        except httpx.HTTPError:
            return Rejection(Cause.RETRY, "Kubernetes did not answer")
        return None

    def _not_evicted(self, pod: Any, error: ApiError) -> Rejection | None:
        """Why an eviction failed, or None if the pod has gone anyway. The HTTP status alone seldom says which."""
        code, message = (
            error.response.status_code,
            str(error.status.message or error.response.reason_phrase).rstrip("."),
        )
        if code == 429:
            budget = "disruption budget" in message
            why = "a disruption budget forbids its eviction" if budget else f"Kubernetes turned it away ({message})"
            return Rejection(Cause.UNAVAILABLE, why)
        if code == 500 and "more than one PodDisruptionBudget" in message:
            return Rejection(
                Cause.INVALID,
                f"several disruption budgets select pod {pod.name}, so Kubernetes cannot evict it. Leave it one",
            )
        if code not in (404, 409) and code < 500:
            return Rejection(Cause.DENIED if code in (401, 403) else Cause.INVALID, message)
        still_there = self._still_there(pod)
        if still_there is False:
            return None
        if still_there and (code < 500 or "failed calling webhook" in message):
            return Rejection(Cause.UNAVAILABLE, f"Kubernetes could not evict it ({message})")
        return Rejection(Cause.RETRY, f"Kubernetes answered {code} ({message})")  # a write that timed out may yet land

    def _still_there(self, pod: Any) -> bool | None:
        try:
            found = [each.metadata for each in self._client.list(Pod, labels=self._selector)]
        except httpx.HTTPError:
            return None
        return any(each.uid == pod.uid and each.deletionTimestamp is None for each in found)


@contextmanager
def _api_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPStatusError as error:
        message = error.status.message if isinstance(error, ApiError) else f"status {error.response.status_code}"
        if error.response.status_code in (401, 403):
            raise Denied(f"Cannot {doing}: {message}. The docs on restarts give the least RBAC.") from None
        raise Unreachable(f"Cannot {doing}: {message}.") from None
    except httpx.HTTPError:
        raise Unreachable(f"Cannot {doing}: the Kubernetes API server does not answer.") from None


def _parse_selector(text: str) -> dict[str, Any]:
    from lightkube import operators

    selector: dict[str, Any] = {}
    for term in re.split(r",(?![^(]*\))", text):
        match = re.fullmatch(r"\s*(!?)([\w./-]+)\s*(?:(==?|!=)\s*([\w.-]*)|\s(in|notin)\s*\(([\w.,\s-]+)\))?\s*", term)
        if not match or match[2] in selector or (match[1] and (match[3] or match[5])):
            raise BadInput(f"--kubernetes: {term!r} is not a label selector, or repeats a label. Try app=kafka.")
        negated, key, sign, value, word, listed = match.groups()
        values = [value] if sign else re.findall(r"[\w.-]+", listed or "")
        if sign or word:
            selector[key] = (operators.not_in if sign == "!=" or word == "notin" else operators.in_)(values)
        else:
            selector[key] = operators.not_exists() if negated else operators.exists()
    return selector


def _owner(pod: Any) -> tuple[str, str]:
    for owner in pod.metadata.ownerReferences or ():
        if owner.kind in ("StatefulSet", "StrimziPodSet"):
            return owner.kind, owner.name
    raise Refused(f"Pod {pod.metadata.name} belongs to no StatefulSet or StrimziPodSet, so it might not come back.")


def _strimzi_revision(annotations: Mapping[str, str] | None) -> Revision:
    return tuple((annotations or {}).get(key) for key in _STRIMZI_REVISIONS)


def _report(pod: Any, revisions: Mapping[str, Revision], budgets: list[Any]) -> NodeReport:
    meta, status = pod.metadata, pod.status
    labels, conditions = meta.labels or {}, {each.type: each for each in status.conditions or ()}
    revision = (labels.get("controller-revision-hash"),) if "" in revisions else _strimzi_revision(meta.annotations)
    containers = [*(status.initContainerStatuses or ()), *(status.containerStatuses or ())]
    waiting = (each.state.waiting.reason for each in containers if each.state and each.state.waiting)
    stuck = next((_STUCK[reason] for reason in waiting if reason in _STUCK), None)
    if "PodScheduled" in conditions and conditions["PodScheduled"].reason == "Unschedulable":
        stuck = "unschedulable"
    selecting = [
        DisruptionBudget(each.metadata.name, each.status.disruptionsAllowed if each.status else 0)
        for each in budgets
        if _selects(each.spec.selector, labels)
    ]
    return NodeReport(
        identity=meta.uid,
        ready=meta.deletionTimestamp is None and "Ready" in conditions and conditions["Ready"].status == "True",
        outdated=revision != revisions.get(meta.name, revisions.get("")),
        stuck=None if meta.deletionTimestamp else stuck,
        budget=min(selecting, key=lambda budget: budget.allowed, default=None),
    )


def _selects(selector: Any, labels: Mapping[str, str]) -> bool:
    def holds(term: Any) -> bool:
        found = labels.get(term.key) in term.values if term.values else term.key in labels
        return found == (term.operator in ("In", "Exists"))

    if selector is None:
        return False
    return (selector.matchLabels or {}).items() <= labels.items() and all(map(holds, selector.matchExpressions or ()))
