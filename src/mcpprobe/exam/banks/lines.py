"""What each line of a Markdown or plain-text bank is."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from mcpprobe.exam.banks.source import Source


class Kind(Enum):
    BLANK = auto()
    TEXT = auto()
    CODE = auto()
    BREAK = auto()  # a section heading, a rule or a comment
    HEADING = auto()  # says that a question begins
    NUMBERED = auto()  # begins a question if options follow
    OPTION = auto()
    ANSWER = auto()
    RATIONALE = auto()


@dataclass(frozen=True, slots=True)
class Line:
    kind: Kind
    start: int
    end: int  # before trailing spaces
    text: str
    label: str = ""  # a question's id, or an option's letter or box
    body: int = 0  # where in `text` the content starts, after any label

    @property
    def content(self) -> str:
        return self.text[self.body :]


_EM = r"(?:\*\*|__|\*|_)?"
_LEAD = rf"\s*+(?:>\s*+)?(?:[-*+•]\s++|#{{1,6}}\s++)?{_EM}"
_COLON = rf"{_EM}\s?:{_EM}\s*"
_NOTES = r"(?:\s*+(?:\([^()]{1,40}\)|`?\[[^\[\]]{1,20}\]`?))*+"
_HEADING_END = rf"{_NOTES}{_EM}(?:[.:)]|\s[-\u2013\u2014]|(?<=\*\*)|$){_EM}(?:\s+|$)"
_TITLE = rf"\s*+(?:#{{1,6}}\s++)?{_EM}"
_BULLET = r"\s*+(?:[-*+•◦▪]\s*+)?"
_PATTERNS = (
    (Kind.RATIONALE, rf"(?i){_LEAD}(?:rationale|explanation|feedback)(){_COLON}"),
    (Kind.ANSWER, rf"(?i){_LEAD}(?:(?:correct )?answers?|correct|answer key)(){_COLON}"),
    (Kind.OPTION, rf"{_BULLET}(?:[✅✓✔]\s*)?{_EM}\(?([A-Ja-j])[.)]{_EM}\s+"),
    (Kind.OPTION, r"\s*+[-*+]\s+(\[[ xX]\])\s+"),
    (Kind.HEADING, rf"(?i){_TITLE}question\s*#?(\d[\w-]*(?:\.\d+)*|(?=:)){_HEADING_END}"),
    (Kind.HEADING, rf"{_TITLE}([Qq]\d+(?:\.\d+)*){_HEADING_END}"),
    (Kind.NUMBERED, rf"{_TITLE}(\d{{1,5}}|[A-Za-z][\w.-]{{0,60}}\d|[Qq]-[\w.-]*\w){_HEADING_END}"),
    (Kind.BREAK, r"\s{0,3}(?:#{1,6}\s+|(?:[-*_=]\s*){3,}$|</?(?:details|summary)\b)()"),
)
_COMPILED = [(kind, re.compile(pattern)) for kind, pattern in _PATTERNS]
_FENCE = re.compile(r"\s*+(`{3,}+(?!.*`)|~{3,})")


def classify(source: Source) -> list[Line]:
    lines: list[Line] = []
    closer, opened = "", 0
    for start in source.starts:
        text = source.text[start : source.line_end(start)].rstrip()
        kind, label, body = Kind.TEXT if text else Kind.BLANK, "", 0
        if closer == "-->" or (not closer and text.lstrip().startswith("<!--")):
            opened = opened if closer else start
            kind, closer = Kind.BREAK, "" if "-->" in text else "-->"
            body = len(text)
        elif closer:
            kind, closer = Kind.CODE, "" if text.lstrip().startswith(closer) else closer
        elif fence := _FENCE.match(text):
            kind, closer, opened = Kind.CODE, fence[1], start
        elif text:
            for candidate, pattern in _COMPILED:
                if match := pattern.match(text):
                    kind, label, body = candidate, match[1], match.end()
                    break
        lines.append(Line(kind, start, start + len(text), text, label, body))
    if closer:
        raise source.error(opened, f"this block hides the rest of the file. Close it with {closer}")
    return lines
