"""Faults in listing and calling tools."""

from mcpprobe.reference.faults.kit import edit_result

edit_result("tools.list-result", "tools/list", lambda r: r["tools"].append({"name": "bare"}))
