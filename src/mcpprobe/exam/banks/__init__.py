"""Question banks: read in any of their formats, and edited without disturbing a byte around."""

from mcpprobe.exam.banks.editing import edit_rationale, replace_text
from mcpprobe.exam.banks.files import diff, save
from mcpprobe.exam.banks.model import Bank, Question
from mcpprobe.exam.banks.reading import read_bank

__all__ = ["Bank", "Question", "diff", "edit_rationale", "read_bank", "replace_text", "save"]
