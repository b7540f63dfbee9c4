"""What `check` found: for the terminal, as JSON, and as JUnit XML."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rackwise.model import words
from rackwise.model.violation import Group, Verdict
from rackwise.report.terminal import wrap

SHOWN = 5


def heading(group: Group) -> str:
    noun = "partition" if group.violations[0].number is not None else "topic"
    return f"{group.severity}, rule {group.rule}, {words.count(group.count, noun)}: {group.reason}."


def headline(verdict: Verdict) -> str:
    if not verdict.groups:
        return "No violations."
    return f"{words.count(verdict.errors, 'violation')} and {words.count(verdict.warnings, 'warning')}."


def verdict_lines(verdict: Verdict, audit: Mapping[str, Any], verbose: bool) -> Iterator[str]:
    for group in verdict.groups:
        yield from wrap(heading(group), hang="  ")
        shown = group.violations[: None if verbose else SHOWN]
        yield from (f"    {violation}" for violation in shown)
        if group.count > len(shown):
            yield f"    and {group.count - len(shown):,} more; --verbose lists them"
        yield from wrap(group.remedy, "  ")
        yield ""
    for sentence in (*verdict.notes, headline(verdict)):
        yield from wrap(sentence)
    cluster = f" of cluster {audit['cluster_id']}" if audit["cluster_id"] else ""
    plan = f", as they would be after {audit['plan']}" if audit["plan"] else ""
    yield from wrap(f"Checked {words.count(len(verdict.topics), 'topic')}{cluster} at {audit['time']}{plan}.")
    if audit["policy_sha256"]:
        yield f"Policy SHA-256: {audit['policy_sha256']}"


def verdict_document(verdict: Verdict, audit: Mapping[str, Any]) -> dict[str, object]:
    return {
        "ok": verdict.ok,
        **audit,
        "errors": verdict.errors,
        "warnings": verdict.warnings,
        "violations": [
            {
                "rule": v.rule,
                "severity": v.severity,
                "kind": v.kind,
                "topic": v.topic,
                "partition": v.number,
                "brokers": v.brokers,
                "reason": v.reason,
                "remedy": v.remedy,
            }
            for v in verdict.violations
        ],
        "unlisted": verdict.errors + verdict.warnings - len(verdict.violations),
        "rules": verdict.covered,
        "topics": verdict.topics,
        "notes": verdict.notes,
    }


def junit(documents: Mapping[str, Mapping[str, Any]]) -> bytes:
    """From each cluster's JSON document: a suite for the cluster, and a case for each rule."""
    from xml.etree import ElementTree

    def add(
        parent: ElementTree.Element, tag: str, text: str | None = None, **attributes: object
    ) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag, {key: _xml_safe(str(v)) for key, v in attributes.items()})
        element.text = text and _xml_safe(text)
        return element

    root = ElementTree.Element("testsuites", name="rackwise check")
    for name, document in documents.items():
        if "error" in document:
            suite = add(root, "testsuite", name=name, tests=1, failures=0, errors=1)
            add(add(suite, "testcase", classname=name, name="cluster"), "error", message=document["error"])
            continue
        by_rule: dict[str, list[Any]] = {rule: [] for rule in (*document["rules"], "rack", "restart")}
        for violation in document["violations"]:
            by_rule.setdefault(violation["rule"], []).append(violation)
        failed = {violation["rule"] for violation in document["violations"] if violation["severity"] == "error"}
        suite = add(root, "testsuite", name=name, tests=len(by_rule), failures=len(failed), errors=0)
        suite.set("timestamp", document["time"].rstrip("Z"))
        properties = add(suite, "properties")
        for key in ("cluster_id", "policy_sha256"):
            add(properties, "property", name=key, value=document[key] or "")
        for rule, found in by_rule.items():
            case = add(suite, "testcase", classname=name, name=rule)
            text = "\n".join(map(_line, found))
            if rule in failed:
                add(case, "failure", f"{text}\n{found[0]['remedy']}", message=found[0]["reason"])
            elif found:
                add(case, "system-out", text)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _line(violation: Mapping[str, Any]) -> str:
    number = "" if violation["partition"] is None else f"-{violation['partition']}"
    return f"{violation['topic']}{number} {list(violation['brokers'])}: {violation['reason']}"


def _xml_safe(text: str) -> str:
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)
