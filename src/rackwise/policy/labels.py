"""The labels and weights of one cluster's brokers, and the brokers that a selector picks."""

from collections.abc import Iterable, Mapping
from math import gcd

from rackwise.model import words
from rackwise.model.policy import RACK, Labelling, Selector
from rackwise.policy.globs import matches


class Labels:
    def __init__(self, racks: Mapping[int, str | None], labellings: Iterable[Labelling]) -> None:
        """Labellings apply in order: each sees the labels before it, and may replace them."""
        self.of: dict[int, dict[str, str]] = {b: {} if rack is None else {RACK: rack} for b, rack in racks.items()}
        self.weight: dict[int, float] = dict.fromkeys(racks, 1)
        self.unmatched: list[Selector] = []
        self._labellings = tuple(labellings)
        for labelling in self._labellings:
            picked = self.matching(labelling.match)
            if not picked:
                self.unmatched.append(labelling.match)
            for b in picked:
                self.of[b].update(labelling.labels)
                self.weight[b] = labelling.weight or self.weight[b]

    def whole_weights(self) -> dict[int, int]:
        """The weights as the least whole numbers in the same proportion, so all are 1 if all are equal."""
        hundredths = {b: max(round(weight * 100), 1) for b, weight in self.weight.items()}
        unit = gcd(*hundredths.values())
        return {b: n // unit for b, n in hundredths.items()}

    def matching(self, selector: Selector) -> frozenset[int]:
        """The brokers that are known to match."""
        return self.possible(selector) - self.lacking(label for label, _ in selector.labels)

    def possible(self, selector: Selector) -> frozenset[int]:
        """The brokers that match, or lack a label and so might."""
        if selector.ids is not None:
            return selector.ids.intersection(self.of)
        return frozenset(
            b
            for b, has in self.of.items()
            if all(label not in has or matches(has[label], globs) for label, globs in selector.labels)
        )

    def lacking(self, labels: Iterable[str]) -> frozenset[int]:
        return frozenset(b for label in labels for b, has in self.of.items() if label not in has)

    def depending_on_rack(self, label: str, brokers: Iterable[int]) -> frozenset[int]:
        """Of these brokers, whose racks are unknown, those whose value of the label is unknown for that reason."""
        return frozenset(b for b in brokers if label in self._unknown_without_rack(b))

    def _unknown_without_rack(self, broker: int) -> set[str]:
        known: dict[str, str] = {}
        unknown = {RACK}
        for labelling in self._labellings:
            match, given = labelling.match, dict(labelling.labels)
            decidable = [(label, globs) for label, globs in match.labels if label not in unknown]
            if match.ids is not None and broker not in match.ids:
                continue
            if not all(label in known and matches(known[label], globs) for label, globs in decidable):
                continue
            if len(decidable) < len(match.labels):
                unknown.update(given)
            else:
                known.update(given)
                unknown.difference_update(given)
        return unknown

    def groups(self, label: str) -> dict[str, frozenset[int]]:
        """The brokers with each value of a label."""
        values = sorted({has[label] for has in self.of.values() if label in has})
        return {value: frozenset(b for b, has in self.of.items() if has.get(label) == value) for value in values}

    def hint(self, selector: Selector) -> str:
        """What the brokers do have, for a selector that matches none of them."""
        if selector.ids is not None:
            return f"The cluster has {words.named('broker', self.of)}."
        for label, globs in selector.labels:
            values = list(self.groups(label))
            if not values and label == RACK:
                return "No broker is known to have a rack; set broker.rack, or with a snapshot pass --racks."
            if not values:
                known = {name for has in self.of.values() for name in has}
                advice = words.suggestion(label, sorted(known)) or " Give it to some under `brokers`."
                return f"No broker has the label {label!r}.{advice}"
            if not any(matches(value, globs) for value in values):
                return f"The brokers have {label} {words.some(values, 6)}.{words.suggestion(''.join(globs), values)}"
        return "No broker has all of these labels at once."
