"""A bank's text, with line numbers for its messages."""

import re
from bisect import bisect_right
from functools import cached_property
from pathlib import Path

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks.model import ReadOptions, UnreadItem

LINE_END = re.compile(r"\r\n|\n|\r")


class Unreadable(UsageError):
    """It stops one item where that item's bounds are known, and otherwise the file."""

    def __init__(self, path: Path, line: int, cause: str) -> None:
        super().__init__(f"{path}, line {line}: {cause}")
        self.line, self.cause = line, cause


class BankText:
    def __init__(self, path: Path, text: str, options: ReadOptions | None = None) -> None:
        self.path, self.text, self.options = path, text, options or ReadOptions()
        self.unread: list[UnreadItem] = []
        self.unread_fields: dict[str, None] = {}

    @cached_property
    def starts(self) -> list[int]:
        return [0, *(match.end() for match in LINE_END.finditer(self.text))]

    def line(self, offset: int) -> int:
        return bisect_right(self.starts, offset)

    def line_start(self, offset: int) -> int:
        return self.starts[self.line(offset) - 1]

    def line_end(self, offset: int) -> int:
        match = LINE_END.search(self.text, offset)
        return match.start() if match else len(self.text)

    def newline(self, offset: int) -> str:
        """The line end in use at this place."""
        match = LINE_END.search(self.text, offset) or LINE_END.search(self.text)
        return match[0] if match else "\n"

    def error(self, offset: int, message: str) -> Unreadable:
        return Unreadable(self.path, self.line(offset), message)

    def pass_over(self, problem: Unreadable, id: str = "") -> None:
        self.unread.append(UnreadItem(id, problem.line, problem.cause))
