"""Why a move may not start, or be cancelled. As text, each is a clause that can follow "Holding orders-0:"."""

from typing import Literal

from msgspec import Struct

from rackwise.model import words


class TargetObstacle(Struct, frozen=True):
    """A broker that the move names, and that cannot take its replica."""

    kind: Literal["unknown_broker", "cordoned", "retired", "down", "diskless", "unusable_log_dir", "failed_log_dir"]
    broker: int
    log_dir: str | None = None

    def __str__(self) -> str:
        return {
            "unknown_broker": f"the cluster has no broker {self.broker}",
            "cordoned": f"broker {self.broker} is cordoned, so Kafka refuses any target that names it",
            "retired": f"broker {self.broker} is retired (`rackwise broker reinstate {self.broker}` undoes that)",
            "down": f"broker {self.broker} is down",
            "diskless": f"every log dir of broker {self.broker} has failed",
            "unusable_log_dir": f"broker {self.broker} has no usable log dir {self.log_dir}",
            "failed_log_dir": (
                f"log dir {self.log_dir} of broker {self.broker} has failed, and Kafka copies nothing between the log "
                "dirs of such a broker"
            ),
        }[self.kind]


class ReplicaObstacle(Struct, frozen=True):
    """The partition's own replicas are in the way."""

    kind: Literal["unknown_isr", "no_source", "in_sync", "factor", "replica_down", "cancel_in_sync", "copy_unseen"]
    left: int = 0  # replicas that it could end with
    need: int = 0
    down: tuple[int, ...] = ()

    def __str__(self) -> str:
        down = words.named("broker", self.down)
        cause = f" with {down} down" if self.down else ""
        return {
            "unknown_isr": "its min ISR or its in-sync replicas are unknown",
            "no_source": "it has no live in-sync replica to copy from",
            "in_sync": f"it could finish with {self.left} in sync, and needs {self.need}",
            "factor": (
                f"it would end with {words.count(self.left, 'replica')}, fewer than its min ISR of {self.need}; "
                "lower that first"
            ),
            "replica_down": f"it would wait for its replica on {down}, which is down",
            "cancel_in_sync": f"cancelling would leave it {self.left} in sync{cause}, and it needs {self.need}",
            "copy_unseen": f"its copy between log dirs is on {down}, which is down",
        }[self.kind]


class MinIsrObstacle(Struct, frozen=True):
    """The move needs its topic's min ISR lowered, and that may not be done now."""

    kind: Literal["leaderless", "not_allowed"]
    reason: str

    def __str__(self) -> str:
        return f"it needs its topic's min ISR lowered, but {self.reason}"


class RoomObstacle(Struct, frozen=True):
    """A disk that it would fill, or with `left_to_kafka` one that it could."""

    kind: Literal["no_room", "left_to_kafka"]
    broker: int
    log_dir: str | None
    bytes: int
    max_disk: float

    def __str__(self) -> str:
        disk, limit = disk_named(self.broker, self.log_dir), f"--max-disk {self.max_disk:g}%"
        if self.kind == "no_room":
            return f"its {words.size(self.bytes)} would take {disk} past {limit}"
        return f"Kafka could put it in {disk}, and so take that past {limit}; name another under log_dirs in the plan"


class NoDetour(Struct, frozen=True):
    """Why a copy is made the ordinary way, from whichever replica leads. It holds no move."""

    kind: Literal[
        "no_rack",
        "no_source",
        "demoted",
        "policy",
        "clients",
        "cordoned",
        "moving",
        "empty",
        "record",
        "log_dirs",
        "min_isr",
        "replica_down",
        "out_of_sync",
        "not_elected",
        "refused",
    ]
    broker: int | None = None
    detail: str | None = None  # a rack, a rule, or Kafka's words

    def __str__(self) -> str:
        source = f"broker {self.broker}, its source in the new replica's rack,"
        return {
            "no_rack": f"the rack of broker {self.broker} is unknown",
            "no_source": f"it has no in-sync replica in rack {self.detail}",
            "demoted": f"{source} is demoted",
            "policy": f"{source} may not lead under rule {self.detail}",
            "clients": "its clients could send more across racks meanwhile than the copy would save",
            "cordoned": f"broker {self.broker} is cordoned, so Kafka refuses even a reorder that names it",
            "moving": "it is moving already",
            "empty": "it is empty",
            "record": "it is the record, which is small and in use",
            "log_dirs": "it is also copied between log dirs",
            "min_isr": "it has fewer replicas than its min ISR",
            "replica_down": f"its replica on broker {self.broker} is down, and would have to stay meanwhile",
            "out_of_sync": f"{source} is out of sync",
            "not_elected": f"{source} could not be elected",
            "refused": f"Kafka refused a step on the way ({self.detail})",
        }[self.kind]


MoveObstacle = TargetObstacle | ReplicaObstacle | MinIsrObstacle | RoomObstacle


def disk_named(broker: int, log_dir: str | None) -> str:
    return f"log dir {log_dir} of broker {broker}" if log_dir else f"the disk of broker {broker}"
