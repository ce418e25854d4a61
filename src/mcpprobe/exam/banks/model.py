"""A bank, its questions, and the text that they are read from."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from mcpprobe.errors import UsageError

NOTHING_TO_CITE = "[nothing-to-cite]"
PARTS = ("id", "stem", "options", "key", "rationale", "labels")

_LABEL = re.compile(r"\[([A-Z]{2,16})\](?!\()")

LINE_END = re.compile(r"\r\n|\n|\r")


class StringStyle(Enum):
    """How a string is spelled in its file."""

    JSON = auto()
    SCRIPT_SINGLE = auto()
    YAML_DOUBLE = auto()
    YAML_SINGLE = auto()
    YAML_PLAIN = auto()
    YAML_BLOCK = auto()
    CELL_QUOTED = auto()
    CELL_BARE = auto()
    CELL_MARKDOWN = auto()
    PROSE = auto()
    GIFT = auto()
    XML = auto()
    CDATA = auto()


@dataclass(frozen=True)
class Slot:
    """A rationale's characters, inside any quotes.

    Where there is none yet, `before` and `after` go around the new one in place of this span,
    and `elsewhere` lists the insertions that make room for it. A rationale in several parts
    has `skipped` characters before this span, and takes new text before its last `trailing` ones.
    Neither counts white space.
    """

    style: StringStyle
    start: int
    end: int
    before: str = ""
    after: str = ""
    elsewhere: tuple[tuple[int, str], ...] = ()
    html: bool = False
    skipped: int = 0
    trailing: int = 0


@dataclass(frozen=True)
class Question:
    id: str
    line: int
    end_line: int
    stem: str
    options: tuple[str, ...]
    keys: tuple[int, ...]
    rationale: str
    labels: tuple[str, ...] = ()
    slot: Slot | None = field(default=None, compare=False, repr=False)
    nothing_to_cite: bool = False  # its author says that no probe bears on it
    feedback: tuple[str, ...] = ()  # on each option, if any has some


@dataclass(frozen=True)
class UnreadItem:
    """Something that looks like a question, and could not be read as one."""

    id: str  # its own, else its position, or empty if it has neither
    line: int
    cause: str


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a bank that its file does not."""

    encoding: str | None = None
    fields: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by one of PARTS
    keys_from: int | None = None  # the number of the first option


@dataclass(frozen=True)
class Stored:
    """The file as it was read."""

    encoding: str = "utf-8"
    bom: str = ""
    digest: str = ""


@dataclass(frozen=True)
class Bank:
    path: Path
    format: str
    text: str = field(repr=False)
    questions: tuple[Question, ...]
    stored: Stored = field(default=Stored(), compare=False, repr=False)
    revision: str | None = None  # as its metadata states it, so it may be no tracked one
    unread: tuple[UnreadItem, ...] = ()
    unread_fields: tuple[str, ...] = ()  # they hold sentences, and their names say nothing
    options: ReadOptions = field(default_factory=ReadOptions, compare=False, repr=False)

    @cached_property
    def _by_id(self) -> dict[str, list[Question]]:
        found: dict[str, list[Question]] = {}
        for question in self.questions:
            found.setdefault(question.id, []).append(question)
        return found

    def question(self, id: str) -> Question:
        found = self._by_id.get(id) or [
            q for q in self.questions if q.id.casefold() == id.casefold()
        ]
        if len(found) == 1:
            return found[0]
        if found:
            lines = ", ".join(str(q.line) for q in found)
            raise UsageError(
                f"{self.path}: the id {id!r} is ambiguous: the questions at lines {lines} have it. "
                "Give each its own id."
            )
        for item in self.unread:
            if item.id.casefold() == id.casefold():
                raise UsageError(f"{self.path}, line {item.line}: {item.cause}")
        ids = [q.id for q in self.questions]
        if close := get_close_matches(id, ids, n=3, cutoff=0.5):
            advice = f"Did you mean {' or '.join(map(repr, close))}?"
        elif ids:
            advice = f"Its ids run from {ids[0]!r} to {ids[-1]!r}."
        else:
            advice = "It has no questions."
        raise UsageError(f"{self.path} has no question {id!r}. {advice}")


def one_line(text: str) -> str:
    return " ".join(text.split())


def visible_length(text: str) -> int:
    return len("".join(text.split()))


def labels_in(*texts: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(label for text in texts for label in _LABEL.findall(text)))


class Unreadable(UsageError):
    """Skips one question if its bounds are known, and otherwise refuses the whole file."""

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
