"""What each line of a Markdown or plain-text bank is."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING

from mcpprobe.exam.banks.model import BankText, StringStyle
from mcpprobe.exam.banks.tables import Row, TableCell

if TYPE_CHECKING:
    from markdown_it import MarkdownIt


class LineKind(Enum):
    BLANK = auto()
    TEXT = auto()
    CODE = auto()
    WRAPPER = auto()  # only opens or closes a block, as `<details>` and `??? success` do
    COMPONENT = auto()  # a tag with the options in an attribute, as in MDX
    BREAK = auto()  # a section heading, a rule or a comment
    HEADING = auto()  # says that a question begins
    NUMBERED = auto()  # begins a question if options follow
    OPTION = auto()
    ANSWER = auto()
    RATIONALE = auto()


@dataclass(frozen=True, slots=True)
class Line:
    kind: LineKind
    start: int
    end: int  # before trailing spaces
    text: str
    label: str = ""  # a question's id, or an option's letter or box
    body: int = 0  # where in `text` the content starts, after any label
    lead: int = 0  # where in `text` the label starts, after any wrapper
    table: tuple[Row, ...] = ()  # the rows of a table that starts here

    @property
    def is_numbered(self) -> bool:
        """Whether it has a question's number or heading."""
        return self.kind in (LineKind.HEADING, LineKind.NUMBERED)

    @property
    def content(self) -> str:
        return self.text[self.body :]


_EM = r"(?:\*\*|__|\*|_)?"
_LEAD = rf"\s*+(?:>\s*+)?(?:[-*+•]\s++|#{{1,6}}\s++)?{_EM}(?:[✅✔💡👉]\ufe0f?\s*+{_EM})?"
_COLON = rf"{_EM}\s?:{_EM}\s*"
_NOTES = r"(?:\s*+(?:\([^()]{1,40}\)|`?\[[^\[\]]{1,20}\]`?))*+"
_HEADING_END = rf"{_NOTES}{_EM}(?:[.:)]|\s[-\u2013\u2014]|(?<=\*\*)|$){_EM}(?:\s+|$)"
_TITLE = rf"\s*+(?:#{{1,6}}\s++)?{_EM}"
_BULLET = r"\s*+(?:[-*+•◦▪]\s*+)?"
_ANSWER = "(?:correct |right )?answers?|ans|correct(?: options?| choices?)?|answer key"
_PATTERNS = (
    (LineKind.RATIONALE, rf"(?i){_LEAD}(?:rationale|explanation|feedback)(){_COLON}"),
    (LineKind.RATIONALE, rf"(?i){_TITLE}(?:rationale|explanation)(){_EM}$"),
    (LineKind.ANSWER, rf"(?i){_LEAD}(?:{_ANSWER})(){_COLON}"),
    (LineKind.ANSWER, rf"(?i){_TITLE}(?:correct )?answer(){_EM}$"),
    (LineKind.OPTION, rf"{_BULLET}{_EM}(?:Option )?([A-J]){_EM}:{_EM}\s+"),
    (LineKind.OPTION, rf"{_BULLET}(?:[✅✓✔❌✗✘]\ufe0f?\s*)?{_EM}\(?([A-Ja-j])[.)]{_EM}(?:\s+|$)"),
    (LineKind.OPTION, r"\s*+(?:[-*+]|\d\.)\s+(\[[ xX]\])\s+"),
    (LineKind.OPTION, rf"{_BULLET}([✅✓✔❌✗✘])\ufe0f?\s*"),
    (LineKind.COMPONENT, r"\s*+<(?:Question|Quiz|MultipleChoice)\w*()(?=\s|$)"),
    (LineKind.HEADING, rf"(?i){_TITLE}question\s*#?(\d[\w-]*(?:\.\d+)*|(?=:)){_HEADING_END}"),
    (LineKind.HEADING, rf"{_TITLE}([Qq]\d+(?:\.\d+)*){_HEADING_END}"),
    (
        LineKind.NUMBERED,
        rf"{_TITLE}(\d{{1,5}}|[A-Za-z][\w.-]{{0,60}}\d|[Qq]-[\w.-]*\w){_HEADING_END}",
    ),
    (LineKind.BREAK, r"\s{0,3}(?:#{1,6}\s+|(?:[-*_=]\s*){3,}$)()"),
)
_COMPILED = [(kind, re.compile(pattern)) for kind, pattern in _PATTERNS]
# Wrappers at a line's start and end. A summary is passed over, unless it gives the answer.
_OPENING = re.compile(
    r"(?i)(?:\s*+(?:</?(?:details|p|br)\b[^>]*>|<summary[^>]*>(?![^:]*answer: ?\w).*?</summary>"
    r"|</?summary[^>]*>))++\s*+"
    r"""|\s*+(?:\?\?\?\+?|!!!) [\w -]+(?:"(?=Q(?:uestion )?\d|Answer: )|(?:".*")?$)"""
    r"""|\s*+:::.*|\s*+> ?\[!\w+\].*"""
)
_CLOSING = re.compile(r"(?i)(?:</(?:details|summary|p)>\s*){1,4}$")


@cache
def _markdown() -> "MarkdownIt":
    """Finds code, comments and tables. Other HTML is looked into, since answers are kept in it."""
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock, html_block

    def comment(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        return state.src.startswith("<!--", state.bMarks[start]) and html_block(
            state, start, end, silent
        )

    parser = (
        MarkdownIt("zero", {"html": True}).enable(["fence", "table", "heading"]).disable("inline")
    )
    parser.block.ruler.before("paragraph", "comment", comment, {"alt": ["paragraph", "blockquote"]})
    return parser


def classify(source: BankText) -> list[Line]:
    """Indentation is set aside, because pasted text and admonitions do not follow CommonMark."""
    texts = [source.text[start : source.line_end(start)].rstrip() for start in source.starts]
    hidden: dict[int, LineKind] = {}
    tables: dict[int, list[Row]] = {}
    rows: list[Row] = []
    at = 0
    for token in _markdown().parse("\n".join(text.lstrip() for text in texts)):
        first, stop = token.map or (0, 0)
        if token.type == "fence" and _is_options(token.content):
            hidden |= dict.fromkeys((first, stop - 1), LineKind.BLANK)
        elif token.type in ("fence", "html_block"):
            closer, last = token.markup or "-->", texts[stop - 1].lstrip()
            kind = LineKind.CODE if token.markup else LineKind.BREAK
            hidden |= dict.fromkeys(range(first, stop), kind)
            if not (
                last.startswith(closer) and stop > first + 1 if token.markup else closer in last
            ):
                problem = f"this block hides the rest of the file. Close it with {closer}"
                source.pass_over(source.error(source.starts[first], problem))
        elif token.type == "table_open":
            rows = tables[first] = []
        elif token.type == "tr_open":
            at = source.starts[first]
            rows.append([])
        elif token.type == "inline" and token.level > 1:
            written = token.content.replace("|", "\\|")
            at += source.text.startswith("|", at)
            start = max(at, source.text.find(written, at, source.line_end(at)))
            rows[-1].append(
                TableCell(token.content, start, start + len(written), StringStyle.CELL_MARKDOWN)
            )
            at = source.text.find("|", rows[-1][-1].end, source.line_end(at))
            at = source.line_end(start) if at < 0 else at
    return [
        Line(
            hidden[n],
            start,
            start + len(text),
            text,
            body=len(text) * (hidden[n] is LineKind.BREAK),
        )
        if n in hidden
        else Line(LineKind.TEXT, start, start + len(text), text, table=tuple(tables[n]))
        if n in tables
        else _line(start, text)
        for n, (start, text) in enumerate(zip(source.starts, texts, strict=True))
    ]


def _is_options(code: str) -> bool:
    """Some authors fence the options, to keep each on its line."""
    lines = [_line(0, text) for text in code.splitlines() if text.strip()]
    labels = "".join(line.label if line.kind is LineKind.OPTION else "-" for line in lines)
    return len(lines) > 1 and "abcdefghij".startswith(labels.lower())


def _line(start: int, text: str) -> Line:
    body = opening.end() if (opening := _OPENING.match(text)) else 0
    if text and body == len(text):
        return Line(LineKind.WRAPPER, start, start + len(text), text, body=body)
    if opening and text.lstrip()[0] in "?!":
        text = text.removesuffix('"')
    elif text.endswith(">"):
        text = _CLOSING.sub("", text).rstrip()
    for kind, pattern in _COMPILED if text else ():
        if match := pattern.match(text, body):
            return Line(kind, start, start + len(text), text, match[1], match.end(), body)
    return Line(
        LineKind.TEXT if text else LineKind.BLANK, start, start + len(text), text, "", body, body
    )
