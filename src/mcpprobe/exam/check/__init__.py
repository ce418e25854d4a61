"""Checking banks against the evidence that they cite."""

from mcpprobe.exam.check.checking import check_banks
from mcpprobe.exam.check.model import Checked, Finding, Item, Verdict

__all__ = ["Checked", "Finding", "Item", "Verdict", "check_banks"]
