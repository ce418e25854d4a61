"""The answer below a question's options: its key, as in `**Answer: B**`, and its rationale."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mcpprobe.exam.banks.keys import Key, Part, RawQuestion, by_text, joined
from mcpprobe.exam.banks.model import Slot, StringStyle, one_line, visible_length
from mcpprobe.exam.banks.prose.layout import (
    CROSSES,
    QUOTE,
    SCENARIO,
    TICKS,
    Page,
    margin_of,
    plain_id,
)
from mcpprobe.exam.banks.prose.lines import LineKind

_LABEL = re.compile(
    r"(?i)[\s>*_✅→➡👉\ufe0f]*+"
    r"(?:(?:the )?(?:correct |right )?(?:answers?|options?|choices?|ans|correct)"
    r"(?:[*_]*+\s?:| is:?| are:?|[*_]*+ [-\u2013\u2014]))?[\s*_`]*+(?:<(?:b|strong)>)?"
)
_LETTERS = re.compile(
    r"(?i:option )?\(?([A-Ja-j](?:[*_]*+(?:, ?(?:and )?| and | ?[&+/] ?)[*_]*+[A-Ja-j]\b)*"
    r"|[Tt]rue|[Ff]alse|TRUE|FALSE)"
    r"(?:(?:[.):\"\\]|[*_`]++|</(?:b|strong)>)++(?=\s|$)"
    r"|(?=[ \t]*+(?:[\r\n]|$)| [-\u2013\u2014(✅]|\u2014|, | because )| is correct\b\.?)"
)
_GAP = re.compile(r"(?:[*_]++(?=[\s.:]|$)|[\s.:,✅\u2013\u2014]|-(?=\s)|(?<=[\r\n])>)*+")
_CLAUSE_END = re.compile(r"[*_]{2}|[.:](?=\s)|\s[-\u2013\u2014]\s|[\r\n]|$")
_REASON = re.compile(
    r"(?i)[\s>*_]*+(?:(?:why|reason(?:ing)?|explanation|rationale|solution)[*_]*+\s?:"
    r"|why\?(?=[*_]))[*_]*+\s*+"
)
_GIVES_ANSWER = re.compile(r"(?i:\W*(?:the )?(?:correct )?ans)|\s*[✅→➡👉]\ufe0f?\s*\*\*[A-J]\b")


@dataclass
class Answer:
    """What follows a question's options, down to the line `stop`."""

    stop: int
    keys: list[Key] = field(default_factory=list)
    passages: list[tuple[int, int]] = field(default_factory=list)  # of the rationale, as offsets
    labelled: int | None = None  # which of them is under `Rationale:`
    margin: str = ""  # the indentation or `>` that a new rationale needs
    settled: bool = False  # an option is marked, and the question has a title, so prose explains it


class AnswerReader:
    def __init__(self, page: Page, keyless: Mapping[str, list[int]]) -> None:
        """`keyless` has the ids of the earlier questions that are still waiting for a key."""
        self.page, self.source, self.lines, self.keyless = page, page.source, page.lines, keyless
        # A new rationale is labelled as the page's first one is.
        labels = (x.text[: x.body].strip() for x in page.lines if x.kind is LineKind.RATIONALE)
        self.rationale_label = next((label for label in labels if "<" not in label), "Rationale:")

    def read(self, at: int, options: list[str], numbered: bool, below: Answer) -> Answer:
        """Reads the key and the rationale, in either order, one paragraph at a time."""
        lines = self.lines
        inside = 0  # the end of the folded block that is being read, such as a `<details>`
        adjoins = bool(below.passages)  # the next paragraph continues the last passage
        while True:
            at = self.page.skip_blank(at)
            line = lines[at]
            if at >= inside and (end := self.page.block_end(at)):
                if self._answers_earlier_questions(at, end):
                    return below
                inside = end
            if line.kind is LineKind.WRAPPER or (at < inside and line.kind is LineKind.BREAK):
                if at >= inside and not line.text.lstrip().startswith("<"):
                    return below
                at, adjoins = at + 1, False
                below.stop = at if at <= inside else below.stop
                continue
            last = at
            if line.kind in (LineKind.ANSWER, LineKind.RATIONALE) and not line.content:
                following = self.page.skip_blank(at + 1)
                if following < inside - 1 or (
                    lines[following].kind is LineKind.TEXT
                    and not self.page.leads_to_options(following)
                ):
                    last = following
            elif at == len(lines) - 1:
                return below
            stop = self.paragraph_end(last)
            stop = min(stop, inside) if at < inside else stop
            start, end = line.start + line.body, lines[stop - 1].end
            if line.kind not in (LineKind.ANSWER, LineKind.RATIONALE):
                start = line.start + (line.lead or len(margin_of(line)))
            text = self.source.text[start:end]
            if not below.keys and (answer := _key_in(text, line.kind, options, at < inside)):
                below.keys = [Key(answer[0], line.start)]
                below.margin = margin_of(line) if at < inside else ""
                if adjoins := answer[1] < len(text):
                    below.passages.append((start + answer[1], end))
            elif line.kind is LineKind.RATIONALE and below.labelled is None:
                below.labelled, adjoins = len(below.passages), True
                below.passages.append((start, end))
            elif (
                at < inside
                or line.kind is LineKind.RATIONALE
                or self._goes_on(at, stop, numbered, below)
            ):
                start = below.passages.pop()[0] if adjoins else start + reason_start(text)
                below.passages.append((start, end))
                adjoins = True
            else:
                return below
            at = below.stop = stop

    def paragraph_end(self, at: int) -> int:
        """The line after the paragraph. A wrapped line may begin with `A. ` or `404. ` too."""
        at += 1
        while True:
            line = self.lines[at]
            if "<" in self.source.text[self.lines[at - 1].end : line.start]:  # a closing tag
                return at
            if (
                (
                    line.kind is LineKind.NUMBERED
                    and not self.page.leads_to_options(at)
                    and plain_id(line.label) not in self.keyless
                )
                or (line.kind is LineKind.TEXT and not reason_start(line.text))
                or line.label in TICKS | CROSSES
                or (line.kind is LineKind.OPTION and len(self.page.options_at(at)) < 2)
            ):
                at += 1
            else:
                return at

    def _answers_earlier_questions(self, first: int, stop: int) -> bool:
        """Whether this block is the key to the whole page, folded away below its last question."""
        line = next((x for x in self.lines[first:stop] if x.content.strip()), self.lines[first])
        is_listed = line.is_numbered and plain_id(line.label) in self.keyless
        return bool(self.keyless) and (is_listed or bool(line.table))

    def _goes_on(self, at: int, stop: int, numbered: bool, below: Answer) -> bool:
        """Whether this paragraph is more of the rationale, and not the start of something else."""
        line = self.lines[at]
        if line.kind is LineKind.TEXT and reason_start(line.text):
            return True
        if (
            not (below.keys or below.passages or below.settled)
            or line.table
            or SCENARIO.match(line.text)
        ):
            return False
        if line.kind is LineKind.OPTION and (below.keys or below.passages):  # on each option
            return True
        if line.kind is not LineKind.CODE and (
            line.kind is not LineKind.TEXT
            or (
                self.page.leads_to_options(at)
                and not (numbered and self.lines[stop - 1].text.rstrip("*_").endswith(":"))
            )
        ):
            return False
        is_title = stop == at + 1 and not re.search(r"[.!?:\]][\W_]*$|://|^\s*[-*+>`~]", line.text)
        is_last = self.page.skip_blank(stop) == len(self.lines) - 1
        if (
            not (numbered or below.settled)
            and line.kind is LineKind.TEXT
            and (is_last or self.lines[self.page.skip_blank(stop)].kind is LineKind.ANSWER)
        ):
            return False
        return line.kind is LineKind.CODE or not is_title

    def with_rationale(self, entry: RawQuestion, below: Answer) -> RawQuestion:
        parts = [self._passage(start, end) for start, end in below.passages]
        if not parts:
            last = below.stop - 1
            while self.lines[last].kind in (LineKind.WRAPPER, LineKind.BLANK):
                last -= 1
            at = self.source.line_end(self.lines[last].end)
            newline = self.source.newline(at)
            after = newline if self.lines[last + 1].text else ""
            before = f"{newline * 2}{below.margin}{self.rationale_label} "
            parts = [("", Slot(StringStyle.PROSE, at, at, before, after))]
        main = below.labelled or 0
        if entry.rationale:
            parts, main = [(entry.rationale, entry.slot), *parts], 0
        rationale, slot = joined(parts, main)
        return replace(entry, keys=below.keys or entry.keys, rationale=rationale, slot=slot)

    def _passage(self, start: int, end: int) -> Part:
        """New text goes after its first paragraph that does not lead into a list or code."""
        source = self.source
        first, last = source.line(start) - 1, source.line(end) - 1
        quoted = QUOTE.match(self.lines[first].text)

        def words(since: int) -> str:
            text = source.text[since:end]
            return one_line(QUOTE.sub("", f".{text}")[1:] if quoted else text)

        ends = (
            line.end
            for line, following in zip(
                self.lines[first:last], self.lines[first + 1 :], strict=False
            )
            if following.kind is LineKind.BLANK
            and line.kind is not LineKind.CODE
            and line.end > start
            and line.text
            and not line.text.rstrip("*_").endswith(":")
        )
        prose = [
            x.end for x in self.lines[first : last + 1] if x.text and x.kind is not LineKind.CODE
        ]
        trailing = visible_length(words(next(ends, prose[-1] if prose else end)))
        return words(start), Slot(
            StringStyle.PROSE, start, end, " " * (start == end), trailing=trailing
        )


def _key_in(
    paragraph: str, kind: LineKind, options: list[str], is_folded: bool
) -> tuple[str, int] | None:
    """As `split_answer`. After `Answer:`, whatever stands there is the key."""
    if kind is LineKind.ANSWER:
        whole = one_line(paragraph).strip("*_ "), len(paragraph)
        return split_answer(paragraph, options) or whole
    if kind in (LineKind.TEXT, LineKind.OPTION) and (is_folded or _GIVES_ANSWER.match(paragraph)):
        return split_answer(paragraph, options, bare=True)
    return None


def split_answer(text: str, options: list[str], bare: bool = False) -> tuple[str, int] | None:
    """The key, and the offset of what follows it. Unless `bare`, an option's text is a key too."""
    at = _end(_LABEL, text, 0)
    whole = one_line(text[at:]).strip("*_ ")
    if not bare and by_text(whole, options):
        return whole, len(text)
    if not (letters := _LETTERS.match(text, at)):
        if bare or not (repeated := _option_at(text, at, options)):
            return None
        return options[repeated[0]], reason_start(text, _end(_GAP, text, repeated[1]))
    key, at = (
        re.sub(r"[*_]", "", letters[1]).replace("+", ",").replace(", and", ","),
        _end(_GAP, text, letters.end()),
    )
    if len(key) == 1 and (repeated := _option_at(text, at, options)):
        # With the option's words, so that a letter that is at odds with them is refused.
        key, at = f"{key}) {options[repeated[0]]}", _end(_GAP, text, repeated[1])
    return key, reason_start(text, at)


def reason_start(text: str, at: int = 0) -> int:
    return _end(_REASON, text, at)


def _option_at(text: str, at: int, options: list[str]) -> tuple[int, int] | None:
    """The option whose words stand here as a clause of their own, and where they end."""
    longest = max(map(len, options), default=0) * 2 + 20
    for stop in reversed([m.start() for m in _CLAUSE_END.finditer(text[: at + longest], at)]):
        words = one_line(text[at:stop])
        if (
            words
            and len(found := by_text(words, options) or by_text(words.strip("()"), options)) == 1
        ):
            return found[0], stop
    return None


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    return match.end() if (match := pattern.match(text, at)) else at
