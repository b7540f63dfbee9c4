"""What `check` found, as JUnit XML: a suite for each cluster, and a case for each rule."""

import re
from collections.abc import Mapping
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rackwise.model.shape import RACK_RULE
from rackwise.model.violation import EMPTY_RULE, RESTART_RULE
from rackwise.report.documents.check import Check, Violation
from rackwise.report.documents.failure import Failure


def junit_xml(clusters: Mapping[str, Check | Failure]) -> bytes:
    root = Element("testsuites", name="rackwise check")
    for name, document in clusters.items():
        if isinstance(document, Failure):
            suite = _add(root, "testsuite", name=name, tests=1, failures=0, errors=1)
            _add(_add(suite, "testcase", classname=name, name="cluster"), "error", message=document.error)
        else:
            _add_suite(root, name, document)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _add_suite(root: Element, name: str, check: Check) -> None:
    by_rule: dict[str, list[Violation]] = {rule: [] for rule in (*check.rules, RACK_RULE, RESTART_RULE)}
    if check.empty:
        by_rule[EMPTY_RULE] = []
    for violation in check.violations:
        by_rule.setdefault(violation.rule, []).append(violation)
    failed = {violation.rule for violation in check.violations if violation.severity == "error"}
    suite = _add(root, "testsuite", name=name, tests=len(by_rule), failures=len(failed), errors=0)
    suite.set("timestamp", check.time.rstrip("Z"))
    properties = _add(suite, "properties")
    _add(properties, "property", name="cluster_id", value=check.cluster_id or "")
    _add(properties, "property", name="policy_sha256", value=check.policy_sha256 or "")
    for rule, violations in by_rule.items():
        case = _add(suite, "testcase", classname=name, name=rule)
        text = "\n".join(map(_line, violations))
        if rule in failed:
            _add(case, "failure", f"{text}\n{violations[0].remedy}", message=violations[0].reason)
        elif violations:
            _add(case, "system-out", text)


def _add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    element = ElementTree.SubElement(parent, tag, {key: _xml_safe(str(value)) for key, value in attributes.items()})
    element.text = text and _xml_safe(text)
    return element


def _line(violation: Violation) -> str:
    number = "" if violation.partition is None else f"-{violation.partition}"
    parts = f"{violation.topic}{number}", str(list(violation.brokers)), violation.log_dir
    return f"{' '.join(filter(None, parts))}: {violation.reason}"


def _xml_safe(text: str) -> str:
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)
