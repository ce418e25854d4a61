"""Question banks: read in any of their formats, and edited without disturbing a byte around."""

from mcpprobe.exam.banks.editing import add_to_rationales, edit_rationale, replace_text
from mcpprobe.exam.banks.files import diff, save
from mcpprobe.exam.banks.model import NOTHING_TO_CITE, Bank, Question, ReadOptions, UnreadItem
from mcpprobe.exam.banks.reading import read_bank

__all__ = [
    "NOTHING_TO_CITE",
    "Bank",
    "Question",
    "ReadOptions",
    "UnreadItem",
    "add_to_rationales",
    "diff",
    "edit_rationale",
    "read_bank",
    "replace_text",
    "save",
]
