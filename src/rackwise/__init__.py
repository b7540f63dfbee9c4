"""Place, move and police Kafka replicas. The Python API is what `rackwise.api` lists; the rest is private."""

from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from rackwise.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # The API pulls in numpy, which `rackwise --help` should not wait for.
        from importlib import import_module
        from importlib.util import find_spec

        if name == "__all__" or not (name.startswith("_") or find_spec(f"{__name__}.{name}")):
            api = import_module("rackwise.api")
            if name in ("__all__", *api.__all__):
                return getattr(api, name)
        raise AttributeError(f"module 'rackwise' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), *(name for name in globals() if name.startswith("__"))]
