"""Finding the questions on a page.

A question is found by its options. Its stem lies above them. Its key and rationale lie below them,
or further down in a list or table of answers.
"""

import re
from dataclasses import replace

from mcpprobe.exam.banks import field_names as names
from mcpprobe.exam.banks.json_yaml import tree_entries, with_options
from mcpprobe.exam.banks.keys import RawQuestion, keys_feedback
from mcpprobe.exam.banks.model import BankText, Slot, Unreadable, one_line
from mcpprobe.exam.banks.prose.answer_key import AnswerKey
from mcpprobe.exam.banks.prose.answers import Answer
from mcpprobe.exam.banks.prose.layout import (
    CORRECT_MARK,
    CROSSES,
    SCENARIO,
    WORD_MARK,
    Page,
    Span,
    asks_a_question,
    label_style,
)
from mcpprobe.exam.banks.prose.lines import Line, LineKind
from mcpprobe.exam.banks.syntax_tree import literal_at
from mcpprobe.exam.banks.tables import Header, table_entries

# `*b) text`, or a whole option in bold. Either is the key where nothing else gives one.
_STRESSED = re.compile(r"\s*+\*[A-Ja-j][.)] |[\s+-]*+(?:\(?[A-Ja-j][.)] )?\*\*[^*]+\*\*$")
_LISTED_MARK = re.compile(rf"{WORD_MARK}$", re.I)
_ATTRIBUTE = re.compile(r"""\s*+(\w+)=(\{)?""")
_AIKEN = re.compile(r"[^\r\n]+\s+(?:[A-J][.)] [^\r\n]+\s+)+ANSWER: ?[A-J]")
_HOW_TO_KEY = "Put `(correct)` after the correct option, or `Answer: B` below the options."
_HOW_TO_LIST = "Write each on its own line, as `A. text`, `B. text` and so on."


def prose_entries(source: BankText) -> list[RawQuestion]:
    page = Page(source)
    reader = _Reader(page, set())
    if reader.passed_over & reader.styles:
        # A list was passed over, and then a later question turned out to be written like it.
        reader = _Reader(page, reader.styles)
    entries = list(map(reader.with_key, reader.found))
    _report_unread(source, reader.loose, entries)
    numbers = [entry.id for entry in entries if entry.id.isdigit()]
    if len(set(numbers)) < len(numbers):  # numbering that restarts in each section
        return [replace(entry, id="") if entry.id.isdigit() else entry for entry in entries]
    return entries


def is_aiken(source: BankText, entries: list[RawQuestion]) -> bool:
    """Moodle's plainest format. It reads as any text does, but nothing may be added to it."""
    return (
        source.path.suffix.lower() not in (".md", ".mdx", ".markdown")
        and bool(entries)
        and all(e.problem or _AIKEN.fullmatch(source.text, e.start, e.end) for e in entries)
    )


class _Reader:
    """One pass down the page."""

    def __init__(self, page: Page, styles: set[str]) -> None:
        self.page, self.source, self.lines = page, page.source, page.lines
        self.styles = styles  # how the questions so far are numbered or lettered
        self.passed_over: set[str] = set()  # the same, for lists that did not seem to be questions
        self.found: list[RawQuestion] = []
        self.key = AnswerKey(page, self.found)
        self.answers = self.key.answers
        self.stressed: dict[int, tuple[int, ...]] = {}  # options, by their question's offset
        self.scenario = ""  # of the section being read
        self.loose = self._read()

    def with_key(self, entry: RawQuestion) -> RawQuestion:
        """If nothing else gave a key, the options in bold are taken for it."""
        if entry.keys or entry.marked or entry.problem:
            return entry
        if 0 < len(stressed := self.stressed.get(entry.start, ())) < len(entry.options):
            return replace(entry, marked=stressed)
        problem = self.source.error(entry.start, f"this question has no key. {_HOW_TO_KEY}")
        return replace(entry, problem=problem)

    def _read(self) -> list[Line]:
        """Finds the questions, and returns the lines that belong to none.

        `floor` is the first line that the next stem may begin on.
        """
        loose: list[Line] = []
        done = floor = at = 0
        while at < len(self.lines):
            options = self.page.options_at(at)
            if len(options) > 1 or (options and len(self.page.options_on_one_line(options[0])) > 1):
                span = self._question(floor, options)
            elif self.lines[at].kind is LineKind.COMPONENT:
                span = self._component(floor, at)
            else:
                span = self._table(at) or self.key.read_listed(at) or self._true_or_false(floor, at)
            if span:
                loose += self.lines[done : span.first]
                done = floor = at = span.stop
            elif len(options) > 1:
                at = options[-1].stop
                floor = floor if self._is_marked_list(options) else at
            else:
                at = options[-1].stop if options else at + 1
        return loose + self.lines[done:]

    def _question(self, floor: int, options: list[Span]) -> Span | None:
        lines, stem = self.lines, self.page.stem_above(floor, options[0].first)
        heading, labels = lines[stem.first], [lines[span.first].label for span in options]
        written = (
            list(map(self.page.text, options))
            if options[1:]
            else self.page.options_on_one_line(options[0])
        )
        texts = [
            _without_open_bold(one_line(CORRECT_MARK.sub("", x)).rstrip("❌✗✘ ")) for x in written
        ]
        numbered = heading.is_numbered
        marked = tuple(
            index
            for index, span in enumerate(options)
            if labels[index].lower() == "[x]"
            or any(CORRECT_MARK.search(line.text) for line in lines[span.first : span.stop])
        )
        if len(options) == 1:
            marked = tuple(index for index, text in enumerate(written) if CORRECT_MARK.search(text))
        is_titled = heading.kind is LineKind.HEADING or asks_a_question(heading)
        below = Answer(options[-1].stop, settled=bool(marked) and is_titled)
        below = self.answers.read(options[-1].stop, texts, numbered, below)
        if len(options) == 1 and not (marked or below.keys or numbered):
            return None
        asked = (
            is_titled
            or "?" in self.page.text(stem)[-40:]
            or bool(below.keys)
            or below.labelled is not None
        )
        family = label_style(labels[0])
        if family == "✅" and not (
            (marked and set(labels) & CROSSES)
            or (heading.kind is LineKind.HEADING and len(marked) < len(labels))
        ):
            return None
        # An unnumbered question is known only by how its options are labelled.
        style = _shape(heading.text[: heading.body]) or (labels[0] if family == "a" else family)
        if (family != "a" or not marked) and not asked and style not in self.styles:
            self.passed_over.add(style)
            return None
        self.styles.add(style)
        self.stressed[heading.start] = tuple(
            index for index, span in enumerate(options) if _STRESSED.match(lines[span.first].text)
        )
        base = 1 if lines[options[0].first].text.lstrip().startswith("1") else None
        entry = RawQuestion("", 0, 0, options=texts, marked=marked, base=base)
        for index, label in enumerate(labels if family == "a" else ()):
            if label.upper() != (expected := chr(ord("A") + index)) and not entry.problem:
                problem = (
                    f"option {label} stands where {expected} should. Letter the options in order."
                )
                entry = replace(
                    entry, problem=self.source.error(lines[options[index].first].start, problem)
                )
        return self._add(floor, stem, entry, below)

    def _is_marked_list(self, options: list[Span]) -> bool:
        return label_style(self.lines[options[0].first].label) == "✅"

    def _true_or_false(self, floor: int, at: int) -> Span | None:
        line = self.lines[at]
        if line.kind is not LineKind.ANSWER or not re.match(
            r"(?i)\W*(?:true|false)\b", line.content
        ):
            return None
        stem = self.page.stem_above(floor, at)
        if not self.lines[stem.first].is_numbered:
            return None
        return self._add(
            floor, stem, RawQuestion("", 0, 0), self.answers.read(at, [], True, Answer(at + 1))
        )

    def _component(self, floor: int, at: int) -> Span | None:
        """`<Question choices={[{text: "…", explain: "…", correct: true}]} />`."""
        source, line = self.source, self.lines[at]
        stem, end, values = self.page.stem_above(floor, at), line.start + line.body, {}
        try:
            while attribute := _ATTRIBUTE.match(source.text, end):
                values[names.plain(attribute[1])] = value = literal_at(source, attribute.end())
                end = (
                    source.text.find("}", value.end) + 1 or value.end if attribute[2] else value.end
                )
            if "questions" in values:
                self.found += tree_entries(source, [values["questions"]])
                return Span(at, source.line(max(end, source.text.find(">", end))))
            parts = {
                part: [values[n] for n in wanted if n in values]
                for part, wanted in names.BY_PART.items()
            }
            if not parts["options"]:
                raise source.error(line.start, "this component has no `choices` or `options`.")
            keys = [key for node in parts["key"] for key in node.children or [node]]
            entry, feedback = with_options(source, parts["options"][0], keys)
        except Unreadable as problem:
            return self._add(floor, stem, RawQuestion("", 0, 0, problem=problem), Answer(at + 1))
        own = [(n.text, Slot(n.style, n.start + 1, n.end - 1)) for n in parts["rationale"]]
        text, slot = next(iter(own), None) or keys_feedback(feedback, entry.marked) or ("", None)
        entry = replace(
            entry, stem=" ".join(n.text for n in parts["stem"]), rationale=text, slot=slot
        )
        if entry.stem and not self.lines[stem.first].is_numbered:
            stem = Span(at, at)
        closing = source.text.find(">", end)
        return self._add(floor, stem, entry, Answer(source.line(max(end, closing))))

    def _table(self, at: int) -> Span | None:
        """Of whole questions, or of the answers to those above."""
        if not (table := self.lines[at].table):
            return None
        header, span = Header(self.source, "|", table[0]), Span(at, at + len(table) + 1)
        if header.is_of_questions and header.columns("key") and len(header.option_columns()) > 1:
            self.found += table_entries(self.source, header, list(table[1:]))
            return span
        return span if self.key.read_table(header, table[1:]) else None

    def _add(self, floor: int, stem: Span, entry: RawQuestion, below: Answer) -> Span:
        heading = self.lines[stem.first]
        own = _without_open_bold(self.page.text(stem)) if stem.first < stem.stop else ""
        entry = replace(
            entry if entry.slot else self.answers.with_rationale(entry, below),
            id=heading.label if heading.is_numbered else "",
            start=heading.start,
            end=self.lines[below.stop - 1].end,
            stem=f"{self._scenario(floor, stem.first)} {own} {entry.stem}",
            heading=heading.text[: heading.body],
        )
        self.found.append(entry)
        if not (entry.keys or entry.marked):
            self.key.expect(len(self.found) - 1)
        return Span(stem.first, below.stop)

    def _scenario(self, floor: int, stem: int) -> str:
        """A `Scenario:` paragraph is for the next question; a section, for all in it."""
        own = ""
        for at in range(floor, stem):
            line = self.lines[at]
            if line.kind is LineKind.BREAK and line.text.startswith("#"):
                self.scenario = own = ""
            if (
                line.kind is not LineKind.CODE
                and SCENARIO.match(line.text)
                and not (own and line.kind is LineKind.TEXT)
            ):
                below = (x.text for x in self.lines[at + 1 : stem] if x.kind is not LineKind.BREAK)
                own = one_line(" ".join([line.content, *below]))
                shared = line.kind is LineKind.BREAK or re.search(
                    r"(?i)\b(?:questions|Q\d+ ?[-\u2013])", line.text
                )
                self.scenario = own if shared else ""
        return own or self.scenario


def _report_unread(source: BankText, loose: list[Line], entries: list[RawQuestion]) -> None:
    """Whatever looks like part of a question, and was not read as one, is an unread item."""
    heading, told, is_bank = None, None, bool(entries)
    shapes = {_shape(entry.heading) for entry in entries}
    for line in loose:
        if line.kind is LineKind.HEADING or (
            line.kind is LineKind.NUMBERED
            and _shape(line.text[: line.body]) in shapes
            and (
                not line.text.strip()[0].isdigit()
                or line.text.endswith("?")
                or CORRECT_MARK.search(line.text)
            )
            and not line.text.lstrip().startswith("#")
        ):
            heading = line
        marked = line.kind is not LineKind.CODE and (
            CORRECT_MARK.search(line.text)
            if heading or (line.kind is LineKind.OPTION and line.label.isalpha())
            else line.kind is not LineKind.BREAK and _LISTED_MARK.search(line.text)
        )
        if heading and (is_bank or marked):
            if heading is not told:
                told, problem = heading, f"this question has no options to read. {_HOW_TO_LIST}"
                source.pass_over(source.error(heading.start, problem), heading.label)
            if line.kind is LineKind.BREAK:
                heading = None
        elif marked or (
            is_bank and line.kind in (LineKind.RATIONALE, LineKind.ANSWER) and line.content
        ):
            problem = (
                "this key or rationale belongs to no question's options. "
                f"It goes directly below them. {_HOW_TO_LIST}"
            )
            source.pass_over(source.error(line.start, problem))


def _shape(heading: str) -> str:
    """What `**F-S1 (Easy).**` has in common with `**A-S12.**`."""
    bare = re.sub(r"\(.*?\)|`?\[.*?\]`?|\s", "", heading)
    return re.sub(r"\d+", "0", re.sub(r"[A-Za-z]+", "a", bare))


def _without_open_bold(text: str) -> str:
    """`**B) text**` leaves its closing stars behind when the label is taken off."""
    if text.count("**") % 2 and text.endswith("**"):
        return text[:-2].rstrip()
    if text.count("**") == 1 and (title := re.match(r"([^*]*\S)\*\*(?= )", text)):
        return title[1] + text[title.end() :]
    return text
