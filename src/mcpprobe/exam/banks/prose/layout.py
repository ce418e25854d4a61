"""How the lines of a page form blocks: a run of options, the stem above it, a folded answer."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

from mcpprobe.exam.banks.model import BankText, one_line
from mcpprobe.exam.banks.prose.lines import Line, LineKind, classify

WORD_MARK = r"[*_]{0,2}[(\[]correct(?: answer)?[)\]][*_]{0,2}"
CORRECT_MARK = re.compile(rf"{WORD_MARK}|[✅✓✔☑]\ufe0f?|(?:←|<-+) ?correct(?: answer)?$", re.I)
QUOTE = re.compile(r"(?<![^\r\n])[ \t]*>")
_BULLET = re.compile(r"^\s*+[-*+•]\s+")
TICKS, CROSSES = set("✅✓✔"), set("❌✗✘")
SCENARIO = re.compile(
    r"[\s>#*_]*+(?:Scenario|SCENARIO|Case [Ss]tudy|Context|Passage)(?: \w{1,3})?(?: ?\(.*?\))?"
    r"[*_]*+(?::|\.\*| [-\u2013\u2014]|$)"
)
_NEXT_LETTER = re.compile(r"\s+\(?([B-Jb-j])[.)]\s+")


@dataclass(frozen=True)
class Span:
    """Lines `first` up to `stop`."""

    first: int
    stop: int


class Page:
    """The classified lines of a text. Methods take and return line indexes, counted from 0."""

    def __init__(self, source: BankText) -> None:
        self.source, self.lines = source, classify(source)
        # An extra last line stops every scan down the page.
        self.lines.append(Line(LineKind.BREAK, len(source.text), len(source.text), ""))
        self._promote_lists()

    def skip_blank(self, at: int) -> int:
        while self.lines[at].kind is LineKind.BLANK:
            at += 1
        return at

    def text(self, span: Span) -> str:
        first, *rest = self.lines[span.first : span.stop] or [self.lines[-1]]
        quoted = QUOTE.match(first.text)
        others = (
            QUOTE.sub("", x.text) if quoted else x.text
            for x in rest
            if x.kind is not LineKind.WRAPPER
        )
        # A backslash at the end of a line is Markdown's line break.
        return one_line(" ".join(text.removesuffix("\\") for text in [first.content, *others]))

    def leads_to_options(self, at: int) -> bool:
        at += 1
        while self.lines[at].kind is LineKind.TEXT:
            at += 1
        at = self.skip_blank(at)
        while self.lines[at].kind is LineKind.CODE:
            at += 1
        line = self.lines[self.skip_blank(at)]
        return line.kind is LineKind.COMPONENT or line.label in (
            "A",
            "a",
            "[ ]",
            "[x]",
            "[X]",
            *TICKS,
            *CROSSES,
        )

    def options_at(self, at: int) -> list[Span]:
        """The run of options that starts at this line."""
        options: list[Span] = []
        family = label_style(self.lines[at].label)
        while (line := self.lines[at]).kind is LineKind.OPTION and label_style(
            line.label
        ) == family:
            if options and line.text.lstrip().startswith("<"):  # the answer, in its wrapper
                break
            in_order = line.label.lower() == chr(ord("a") + len(options))
            if family == "a" and not in_order and (len(options) < 2 or line.label.lower() == "a"):
                break
            stop = at + 1
            if not line.content and self.lines[self.skip_blank(stop)].kind is LineKind.CODE:
                stop = self.skip_blank(stop)
            while self._continues_option(stop):
                stop += 1
            options.append(Span(at, stop))
            at = self.skip_blank(stop)
        return options

    def options_on_one_line(self, option: Span) -> list[str]:
        """The options in `A) one  B) two  C) three`."""
        first, *rest = _NEXT_LETTER.split(self.text(option))
        letters = self.lines[option.first].label + "".join(rest[::2])
        return [first, *rest[1::2]] if "abcdefghij".startswith(letters.lower()) else []

    def _continues_option(self, at: int) -> bool:
        line = self.lines[at]
        if line.kind is LineKind.NUMBERED:
            return not self.leads_to_options(at)
        return line.kind in (LineKind.TEXT, LineKind.CODE) and not line.body

    def stem_above(self, floor: int, options: int) -> Span:
        """From the question's heading, or else the paragraph above the options."""
        lines, stop = self.lines, options
        while stop > floor and lines[stop - 1].kind is LineKind.BLANK:
            stop -= 1
        numbered = unlabelled = None
        top = stop
        for at in range(stop - 1, floor - 1, -1):
            line = lines[at]
            if line.kind is LineKind.HEADING:
                if line.label:
                    return Span(at, stop)
                unlabelled = at if unlabelled is None else unlabelled  # `Question:`, under a title
            opens = at == floor or lines[at - 1].kind in (
                LineKind.BLANK,
                LineKind.BREAK,
                LineKind.WRAPPER,
            )
            # A list of steps in the stem is not the question's own number.
            if (
                line.kind is LineKind.NUMBERED
                and opens
                and (numbered is None or self._opens_steps(numbered))
            ):
                numbered = at
            if line.kind in (LineKind.BREAK, LineKind.RATIONALE, LineKind.ANSWER):
                break
            top = at
        if numbered is not None and (unlabelled is None or numbered < unlabelled):
            return Span(numbered, stop)
        if unlabelled is not None:  # the code that it asks about may stand above it
            above = range(unlabelled - 1, top - 1, -1)
            shown = takewhile(lambda n: lines[n].kind in (LineKind.CODE, LineKind.BLANK), above)
            return Span(self.skip_blank(min(shown, default=unlabelled)), stop)
        if floor < top and asks_a_question(lines[top - 1]):
            return Span(top - 1, stop)
        if floor < top < stop and re.match(r"###|[-*_]{3}", lines[top - 1].text):
            return Span(self.skip_blank(top), stop)
        first = max(floor, stop - 1)
        while first > floor and (
            lines[first].kind is LineKind.CODE
            or lines[first].kind is LineKind.BLANK
            or lines[first - 1].kind not in (LineKind.BLANK, LineKind.BREAK, LineKind.WRAPPER)
        ):
            first -= 1
        return Span(first, stop)

    def _opens_steps(self, at: int) -> bool:
        return self.lines[at].label == "1" and self.lines[at + 1].label == "2"

    def block_end(self, at: int) -> int:
        """The line after a `<details>`, an admonition or a callout that opens here, else 0."""
        lines, opening = self.lines, self.lines[at].text.lstrip()
        rest = range(at + 1, len(lines))
        if opening.startswith(("<details", ":::")):
            closer = "</details" if opening[0] == "<" else ":::"
            for n in range(at + (closer == ":::"), len(lines) - 1):
                if lines[n].kind is LineKind.HEADING:
                    return 0
                if closer in self.source.text[lines[n].start : lines[n + 1].start]:
                    return n + 1
        elif lines[at].kind is LineKind.WRAPPER and opening[0] == ">":
            return next(n for n in rest if not lines[n].text.lstrip().startswith(">"))
        elif lines[at].kind is LineKind.WRAPPER and opening[0] in "?!":
            depth = len(margin_of(lines[at]))
            return next(
                (n for n in rest if lines[n].text and len(margin_of(lines[n])) <= depth),
                len(lines) - 1,
            )
        return 0

    def _promote_lists(self) -> None:
        """A plain list that ends a numbered question is its options, if it has a key."""
        lines = self.lines
        for at, line in enumerate(lines):
            if line.kind is not LineKind.HEADING and not (
                line.kind is LineKind.NUMBERED and "?" in line.text
            ):
                continue
            first = self.skip_blank(at + 1)
            while lines[first].kind is LineKind.TEXT and not _BULLET.match(lines[first].text):
                first = self.skip_blank(first + 1)
            stop, numbered = first, lines[first].label == "1"
            while (
                lines[stop].label == str(stop - first + 1) and "?" not in lines[stop].text
                if numbered
                else _BULLET.match(lines[stop].text)
                and (lines[stop].kind is LineKind.TEXT or lines[stop].label in TICKS)
            ):
                stop += 1
            marks = {bool(CORRECT_MARK.search(x.text)) for x in lines[first:stop]}
            following = lines[self.skip_blank(stop)].kind
            if (
                stop - first > 1
                and following is not LineKind.OPTION
                and (len(marks) == 2 or following is LineKind.ANSWER)
            ):
                for n in range(first, stop):
                    own = lines[n]
                    body = own.body if numbered else len(own.text) - len(_BULLET.sub("", own.text))
                    lines[n] = replace(own, kind=LineKind.OPTION, label="[ ]", body=body)


def plain_id(label: str) -> str:
    """`Q03` among the answers is question `3`."""
    return re.sub(r"^(?:question|q)? ?0*(?=\d)", "", label.strip("*_`#.:) ").lower())


def asks_a_question(line: Line) -> bool:
    """A section heading that asks something."""
    return line.kind is LineKind.BREAK and line.text.startswith("##") and line.content.endswith("?")


def label_style(label: str) -> str:
    return "[" if label.startswith("[") else "a" if label.isalpha() else "✅"


def margin_of(line: Line) -> str:
    return line.text[: len(line.text) - len(line.text.lstrip(" \t>"))]
