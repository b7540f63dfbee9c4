"""Work on nodes that runs beside the roll: a restart, or a hook."""

import threading
from collections.abc import Callable

from rackwise.model.errors import RackwiseError
from rackwise.model.nodes import Job, Task


class Jobs:
    """The last job of each node. A job fails by raising one of our errors."""

    def __init__(self) -> None:
        self.last: dict[int, Job] = {}

    def start(self, node: int, task: Task, work: Callable[[int], object]) -> None:
        def run() -> None:
            failure: str | None = "it broke off"
            try:
                work(node)
                failure = None
            except RackwiseError as error:
                failure = str(error).rstrip(".")
            finally:
                self.last[node] = Job(task, failure=failure)

        self.last[node] = Job(task, running=True)
        threading.Thread(target=run, name=f"{task} {node}", daemon=True).start()
