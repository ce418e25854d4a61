"""Questions in Markdown or plain text, among any other prose.

A question is found by its options. Its text lies above them, and its key and rationale below.
"""

import re
from dataclasses import dataclass, replace

from mcpprobe.exam.banks.keys import Entry, Key
from mcpprobe.exam.banks.lines import Kind, Line, classify
from mcpprobe.exam.banks.model import Slot, Style, one_line
from mcpprobe.exam.banks.source import Source

_WORD_MARK = r"[*_]{0,2}[(\[]correct(?: answer)?[)\]][*_]{0,2}"
_MARK = re.compile(rf"{_WORD_MARK}|[✅✓✔☑]\ufe0f?", re.I)
_LISTED_MARK = re.compile(rf"{_WORD_MARK}$", re.I)
_QUOTE = re.compile(r"^\s*>")
_HOW_TO_KEY = "Put `(correct)` after the correct option, or `Answer: B` below the options."
_HOW_TO_LIST = "Write each on its own line, as `A. text`, `B. text` and so on."


@dataclass(frozen=True)
class _Span:
    """Lines `first` up to `stop`."""

    first: int
    stop: int


def prose_entries(source: Source) -> list[Entry]:
    return _Reader(source).entries()


class _Reader:
    def __init__(self, source: Source) -> None:
        self.source, self.lines = source, classify(source)
        self.lines.append(Line(Kind.BREAK, len(source.text), len(source.text), ""))
        self.rationale_label = next(
            (x.text[: x.body].rstrip() for x in self.lines if x.kind is Kind.RATIONALE),
            "Rationale:",
        )
        self.looks: set[str] = set()
        self.passed_over: set[str] = set()

    def entries(self) -> list[Entry]:
        entries, loose = self._read()
        if self.passed_over & self.looks:  # a list above the question that it looks like
            entries, loose = self._read()
        self._refuse_leftovers(loose, entries)
        numbers = [entry.id for entry in entries if entry.id.isdigit()]
        if len(set(numbers)) < len(numbers):  # numbering that restarts in each section
            return [replace(entry, id="") if entry.id.isdigit() else entry for entry in entries]
        return entries

    def _read(self) -> tuple[list[Entry], list[Line]]:
        """The questions, and the lines that belong to none."""
        entries: list[Entry] = []
        loose: list[Line] = []
        done = floor = at = 0
        while at < len(self.lines):
            options = self._options(at)
            found = self._question(floor, options) if len(options) > 1 else None
            if found:
                entry, span = found
                entries.append(entry)
                loose += self.lines[done : span.first]
                done = floor = at = span.stop
            elif len(options) > 1:
                floor = at = options[-1].stop
            else:
                at = options[-1].stop if options else at + 1
        return entries, loose + self.lines[done:]

    def _refuse_leftovers(self, loose: list[Line], entries: list[Entry]) -> None:
        """Whatever looks like part of a question, and was not read as one, is an error."""
        heading, is_bank = None, bool(entries)
        shapes = {_shape(entry.heading) for entry in entries}
        for line in loose:
            if line.kind is Kind.HEADING or (
                line.kind is Kind.NUMBERED
                and _shape(line.text[: line.body]) in shapes
                and (
                    not line.text.strip()[0].isdigit()
                    or line.text.endswith("?")
                    or _MARK.search(line.text)
                )
                and not line.text.lstrip().startswith("#")
            ):
                heading = line
            marked = line.kind is not Kind.CODE and (
                _MARK.search(line.text)
                if heading or (line.kind is Kind.OPTION and line.label.isalpha())
                else line.kind is not Kind.BREAK and _LISTED_MARK.search(line.text)
            )
            if heading and (is_bank or marked):
                raise self.source.error(
                    heading.start, f"this question has no options to read. {_HOW_TO_LIST}"
                )
            if marked or (is_bank and line.kind in (Kind.RATIONALE, Kind.ANSWER)):
                raise self.source.error(
                    line.start,
                    "this key or rationale belongs to no question's options. "
                    f"It goes directly below them. {_HOW_TO_LIST}",
                )

    def _skip_blank(self, at: int) -> int:
        while self.lines[at].kind is Kind.BLANK:
            at += 1
        return at

    def _paragraph_end(self, at: int) -> int:
        """A wrapped line may begin like anything, as in `A. ` or `404. `."""
        at += 1
        while True:
            line = self.lines[at]
            if (
                (line.kind is Kind.NUMBERED and not self._leads_to_options(at))
                or line.kind is Kind.TEXT
                or (line.kind is Kind.OPTION and len(self._options(at)) < 2)
            ):
                at += 1
            else:
                return at

    def _leads_to_options(self, at: int) -> bool:
        at += 1
        while self.lines[at].kind is Kind.TEXT:
            at += 1
        at = self._skip_blank(at)
        while self.lines[at].kind is Kind.CODE:
            at += 1
        return self.lines[self._skip_blank(at)].label in ("A", "a", "[ ]", "[x]", "[X]")

    def _options(self, at: int) -> list[_Span]:
        """The run of options that starts at this line."""
        options: list[_Span] = []
        boxes = self.lines[at].label.startswith("[")
        while (line := self.lines[at]).kind is Kind.OPTION:
            expected = "[" if boxes else chr(ord("a") + len(options))
            if not line.label.lower().startswith(expected):
                if len(options) > 1 and line.label.lower() > "a" and not boxes:
                    raise self.source.error(
                        line.start,
                        f"option {line.label} stands where {expected.upper()} should. "
                        "Letter the options in order.",
                    )
                break
            stop = at + 1
            while self._continues_option(stop):
                stop += 1
            options.append(_Span(at, stop))
            at = self._skip_blank(stop)
        return options

    def _continues_option(self, at: int) -> bool:
        line = self.lines[at]
        if line.kind is Kind.NUMBERED:
            return not self._leads_to_options(at)
        return line.kind in (Kind.TEXT, Kind.CODE)

    def _stem(self, floor: int, options: int) -> _Span:
        """From the question's heading, or else the paragraph above the options."""
        lines, stop = self.lines, options
        while stop > floor and lines[stop - 1].kind is Kind.BLANK:
            stop -= 1
        numbered = None
        for at in range(stop - 1, floor - 1, -1):
            line = lines[at]
            if line.kind is Kind.HEADING:
                return _Span(at, stop)
            opens = at == floor or lines[at - 1].kind in (Kind.BLANK, Kind.BREAK)
            if line.kind is Kind.NUMBERED and opens and numbered is None:
                numbered = at
            if line.kind in (Kind.BREAK, Kind.RATIONALE, Kind.ANSWER):
                break
        if numbered is not None:
            return _Span(numbered, stop)
        first = max(floor, stop - 1)
        while first > floor and (
            lines[first].kind is Kind.CODE
            or lines[first].kind is Kind.BLANK
            or lines[first - 1].kind not in (Kind.BLANK, Kind.BREAK)
        ):
            first -= 1
        return _Span(first, stop)

    def _text(self, span: _Span) -> str:
        first, *rest = self.lines[span.first : span.stop] or [self.lines[-1]]
        quoted = _QUOTE.match(first.text)
        others = (_QUOTE.sub("", line.text) if quoted else line.text for line in rest)
        return one_line(" ".join([first.content, *others]))

    def _below(self, at: int) -> dict[Kind, _Span]:
        """The answer and the rationale, in either order."""
        found: dict[Kind, _Span] = {}
        while True:
            at = self._skip_blank(at)
            line = self.lines[at]
            if line.kind is Kind.BREAK and line.text.lstrip().startswith("<"):
                at += 1
                continue
            if line.kind not in (Kind.ANSWER, Kind.RATIONALE) or line.kind in found:
                return found
            last = at
            if not line.content:
                following = self._skip_blank(at + 1)
                if self.lines[following].kind is Kind.TEXT and not self._leads_to_options(
                    following
                ):
                    last = following
            found[line.kind] = _Span(at, self._paragraph_end(last))
            at = found[line.kind].stop

    def _question(self, floor: int, options: list[_Span]) -> tuple[Entry, _Span] | None:
        lines = self.lines
        stem, below = self._stem(floor, options[0].first), self._below(options[-1].stop)
        heading, stem_text = lines[stem.first], self._text(stem)
        marked = tuple(
            index
            for index, span in enumerate(options)
            if lines[span.first].label.lower() == "[x]"
            or any(_MARK.search(line.text) for line in lines[span.first : span.stop])
        )
        asked = heading.kind is Kind.HEADING or "?" in stem_text[-40:] or bool(below)
        is_list = lines[options[0].first].label.startswith("[") or not marked
        # An unnumbered question is known only by how its options are labelled.
        label = lines[options[0].first].label
        look = _shape(heading.text[: heading.body]) or ("[" if label[0] == "[" else label)
        if is_list and not asked and look not in self.looks:
            self.passed_over.add(look)
            return None
        self.looks.add(look)
        if not marked and Kind.ANSWER not in below:
            raise self.source.error(heading.start, f"this question has no key. {_HOW_TO_KEY}")
        keys = []
        if answer := below.get(Kind.ANSWER):
            keys.append(Key(self._text(answer).strip("*_ "), lines[answer.first].start))
        stop = max(span.stop for span in (options[-1], *below.values()))
        rationale = below.get(Kind.RATIONALE)
        entry = Entry(
            id=heading.label if heading.kind in (Kind.HEADING, Kind.NUMBERED) else "",
            start=heading.start,
            end=lines[stop - 1].end,
            stem=_without_open_bold(stem_text),
            options=[
                _without_open_bold(one_line(_MARK.sub("", self._text(span)))) for span in options
            ],
            keys=keys,
            rationale=self._text(rationale) if rationale else "",
            slot=self._slot(rationale, stop),
            marked=marked,
            heading=heading.text[: heading.body],
        )
        return entry, _Span(stem.first, stop)

    def _slot(self, rationale: _Span | None, stop: int) -> Slot:
        if rationale is None:
            at = self.source.line_end(self.lines[stop - 1].end)
            newline = self.source.newline(at)
            after = newline if self.lines[stop].text else ""
            return Slot(Style.PROSE, at, at, f"{newline * 2}{self.rationale_label} ", after)
        first, end = self.lines[rationale.first], self.lines[rationale.stop - 1].end
        start = first.start + first.body
        return Slot(Style.PROSE, start, end, " " if start == end else "")


def _shape(heading: str) -> str:
    """What `**F-S1 (Easy).**` has in common with `**A-S12.**`."""
    bare = re.sub(r"\(.*?\)|`?\[.*?\]`?|\s", "", heading)
    return re.sub(r"\d+", "0", re.sub(r"[A-Za-z]+", "a", bare))


def _without_open_bold(text: str) -> str:
    """`**B) text**` leaves its closing stars behind when the label is taken off."""
    if text.count("**") % 2 and text.endswith("**"):
        return text[:-2].rstrip()
    return text
