"""Probe MCP servers and keep the results as evidence.

The names in `__all__` are the whole public Python API. Every submodule is private and may change
in any release; the command line, its JSON and the evidence files are the stable interfaces.
"""

import importlib
from typing import TYPE_CHECKING

from mcpprobe.errors import ProbeError, UsageError
from mcpprobe.version import __version__

__all__ = ["ProbeError", "Record", "Report", "UsageError", "__version__", "probe", "probe_async"]


if TYPE_CHECKING:
    from mcpprobe.api import Record, Report, probe, probe_async
else:

    def __getattr__(name: str) -> object:
        """The API is loaded on first use, because `--help` and pytest import this package too."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("mcpprobe.api"), name)

    def __dir__() -> list[str]:
        return __all__
