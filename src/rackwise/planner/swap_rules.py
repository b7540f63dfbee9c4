"""Whether a swap keeps a replica set legal, for many swaps at once."""

from collections.abc import Mapping, Sequence

import numpy as np

from rackwise.model.shape import Shape
from rackwise.model.table import Bools, Ints

_NO_QUOTA = (-1, 2**60)  # a least and a most that every set meets


class SwapRules:
    """Shapes as arrays, with a row for each shape and a column for each broker. One more column answers for NONE.

    A broker may be under several quotas, so the quotas are dealt into `layers`. A layer holds the number of each
    broker's quota, or 0 for none, and that number is an index into `least` and `most`.

    Brokers that no shape tells apart form a cell. Without a policy, a cell is a rack.
    """

    def __init__(self, shapes: Sequence[Shape], index: Mapping[int, int]) -> None:
        self.allowed = np.zeros((len(shapes), len(index) + 1), np.bool_)
        self.layers: list[Ints] = []
        limits = [_NO_QUOTA]
        for n, shape in enumerate(shapes):
            self.allowed[n, [index[b] for b in shape.allowed]] = True
            for quota in shape.quotas:
                members = [index[b] for b in quota.brokers]
                layer = next((layer for layer in self.layers if not layer[n, members].any()), None)
                if layer is None:
                    self.layers.append(layer := np.zeros(self.allowed.shape, np.int32))
                layer[n, members] = len(limits)
                limits.append((quota.least, quota.most))
        self.least, self.most = np.array(limits, np.int64).T
        traits = np.vstack([np.zeros(len(index) + 1, np.int32), self.allowed, *self.layers])[:, :-1]
        _, self.first_in_cell, self.cell = np.unique(traits, axis=1, return_index=True, return_inverse=True)

    def permit(self, shape: Ints, columns: Sequence[Ints], old: Ints | int, new: Ints | int) -> Bools:
        """Whether legal sets stay legal when `new` takes the place of `old`. The arguments broadcast."""
        legal = self.permit_outsider(shape, columns, old, new)
        for column in columns:
            legal = legal & (column != new)
        return legal

    def permit_outsider(self, shape: Ints, columns: Sequence[Ints], old: Ints | int, new: Ints | int) -> Bools:
        """As `permit`, supposing that `new` is not in the set. The answer is the same for all brokers of a cell."""
        legal = self.allowed[shape, new]
        for layer in self.layers:
            left, joined = layer[shape, old], layer[shape, new]
            quotas = [layer[shape, column] for column in columns]
            can_leave = sum((quota == left).view(np.int8) for quota in quotas) > self.least[left]
            can_join = sum((quota == joined).view(np.int8) for quota in quotas) < self.most[joined]
            legal = legal & ((left == joined) | (can_leave & can_join))
        return np.asarray(legal)
