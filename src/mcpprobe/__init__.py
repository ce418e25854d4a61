"""Probe MCP servers and keep the results as evidence.

The names in `__all__` are the whole public Python API. Every submodule is private and may change
in any release; the command line, its JSON and the evidence files are the stable interfaces.
"""

__all__ = ["__version__"]

__version__ = "0.1.0"
