"""Checking banks against the evidence that they cite."""

from mcpprobe.exam.check.model import CheckedBanks, CheckedItem, ExamFinding, ExamVerdict
from mcpprobe.exam.check.verdicts import check_banks

__all__ = ["CheckedBanks", "CheckedItem", "ExamFinding", "ExamVerdict", "check_banks"]
