"""The tests of single tools and results, by probe, once every module has declared its own."""

from mcpprobe.probes.interop import tool_definitions, tool_results  # noqa: F401
from mcpprobe.probes.interop.kit import RESULT_LIMITS, TOOL_LIMITS

__all__ = ["RESULT_LIMITS", "TOOL_LIMITS"]
