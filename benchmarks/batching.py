"""Is the best batching practical, and how often does the weaker condition help?"""

import statistics
from itertools import product
from random import Random

from msgspec.structs import replace

import rackwise
from benchmarks import clusters

SEEDS = range(10)


def with_strays(snapshot, share, seed):
    """That share of the partitions get a second replica in their first one's rack."""
    rng, partitions = Random(seed), list(snapshot.partitions)
    for n in (n for n in range(len(partitions)) if rng.random() < share):
        first, _, *rest = replicas = partitions[n].replicas
        twins = [b.id for b in snapshot.brokers if b.rack == snapshot.broker[first].rack and b.id not in replicas]
        strayed = (first, rng.choice(twins), *rest)
        partitions[n] = replace(partitions[n], replicas=strayed, isr=strayed)
    return replace(snapshot, partitions=tuple(partitions))


def rows(_):
    yield (
        "brokers (one at a time)",
        "factor (by rack)",
        "strays",
        "by rack is unsafe",
        "disjoint",
        "min-isr",
        "proved fewest",
    )
    for brokers, factor, share in product((12, 36, 96), (3, 4), (0, 0.001, 0.01)):
        unsafe, lengths, proved = 0, {"disjoint": [], "min-isr": []}, 0
        for seed in SEEDS:
            snapshot = with_strays(
                clusters.cluster(100 * brokers, brokers, factor=factor, racks=factor, seed=seed), share, seed
            )
            unsafe += any(
                rackwise.ok_to_stop(snapshot, range(first, brokers + 1, factor)) for first in range(1, factor + 1)
            )
            for condition, found in lengths.items():
                roll = rackwise.batches(snapshot, max_batch=brokers, condition=condition, canary=False)
                found.append(len(roll.batches))
                proved += len(roll.batches) == roll.lower_bound
        means = (f"{statistics.mean(found):.1f}" for found in lengths.values())
        yield brokers, factor, f"{share:.1%}", f"{unsafe} of {len(SEEDS)}", *means, f"{proved} of {2 * len(SEEDS)}"
