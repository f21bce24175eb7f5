"""Sessions with ACP coding agents, on the model and effort that were asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

from acp_session.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from acp_session.api import *  # noqa: F403
else:
    # Loaded on first use, so that `acp-session --help` waits for neither pydantic nor anyio.
    def __getattr__(name: str) -> object:
        if name in ("errors", "protocol", "testing"):
            return import_module(f"acp_session.{name}")
        api = import_module("acp_session.api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
