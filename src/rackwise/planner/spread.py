"""The tie-break that gives each broker a fair mix of topics."""

import numpy as np

from rackwise.model.table import Floats, Ints
from rackwise.planner.layout import Layout


def scramble(numbers: Ints, salt: int) -> Floats:
    """From 0 to 1, the same on every run, and unlike for neighbours."""
    mixed = (numbers.astype(np.uint64) + np.uint64(salt * 0x9E3779B1 % 2**32)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray((mixed >> np.uint64(11)) / 2.0**53)


def ranks(groups: Ints) -> Ints:
    """For sorted values: how many equal ones come before each."""
    places = np.arange(len(groups))
    return np.asarray(places - np.maximum.accumulate(np.where(np.diff(groups, prepend=-1) != 0, places, 0)))


class Spread:
    """Choosy means that no broker gains more of a topic than one past the topic's mean, rounded up."""

    likes_home = True

    def __init__(self, layout: Layout, topic: Ints, mean: Floats) -> None:
        self.layout, self.topic, self.mean = layout, topic, mean
        self.cap = np.ceil(mean - 1e-9) + 1

    def choose(self, giver: int, taker: int, slots: Ints, wanted: int, choosy: bool) -> Ints:
        layout = self.layout
        luck = scramble(layout.rows(slots), giver)
        topics = self.topic[layout.rows(slots)]
        order = np.argsort(topics + luck, kind="stable")
        slots, topics, luck = slots[order], topics[order], scramble(topics[order], giver + taker)
        theirs = self.topic[layout.rows(layout.slots[taker])]
        would_hold = np.bincount(theirs, minlength=len(self.mean))[topics] + ranks(topics)
        crowding = would_hold >= self.cap[topics]
        order = np.argsort((would_hold + luck) / self.mean[topics] + crowding * 1e9, kind="stable")[:wanted]
        return slots[order[~crowding[order]] if choosy else order]
