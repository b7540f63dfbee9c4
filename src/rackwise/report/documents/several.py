"""What a command prints with `--json` when it is given several contexts."""

from typing import Generic, TypeVar

from msgspec import Struct

from rackwise.report.documents.failure import Failure

Document = TypeVar("Document", bound=Struct)  # what the command prints for one cluster


class Clusters(Struct, Generic[Document], frozen=True, kw_only=True):
    clusters: dict[str, Document | Failure]  # by the name of the context
