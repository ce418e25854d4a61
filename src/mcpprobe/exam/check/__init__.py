"""Checking banks against the evidence that they cite."""

from mcpprobe.exam.check.checking import check_banks
from mcpprobe.exam.check.model import CheckedBanks, CheckedItem, ExamFinding, ExamVerdict

__all__ = ["CheckedBanks", "CheckedItem", "ExamFinding", "ExamVerdict", "check_banks"]
