"""Questions in Markdown or plain text, among any other prose.

A question is found by its options. Its text lies above them. Its key and rationale lie below them,
or further down in a list or table of answers.
"""

import re
from dataclasses import dataclass, field, replace
from itertools import takewhile

from mcpprobe.exam.banks import names
from mcpprobe.exam.banks.answers import reason_start, split_answer
from mcpprobe.exam.banks.keys import Key, Part, RawQuestion, joined, keys_feedback
from mcpprobe.exam.banks.lines import Line, LineKind, classify
from mcpprobe.exam.banks.model import Slot, StringStyle, one_line, visible_length
from mcpprobe.exam.banks.source import BankText, Unreadable
from mcpprobe.exam.banks.structured import tree_entries, with_options
from mcpprobe.exam.banks.tables import Header, Row, table_entries
from mcpprobe.exam.banks.trees import literal_at

_WORD_MARK = r"[*_]{0,2}[(\[]correct(?: answer)?[)\]][*_]{0,2}"
_MARK = re.compile(rf"{_WORD_MARK}|[✅✓✔☑]\ufe0f?|(?:←|<-+) ?correct(?: answer)?$", re.I)
# `*b) text`, or a whole option in bold. Either is the key where nothing else gives one.
_STRESSED = re.compile(r"\s*+\*[A-Ja-j][.)] |[\s+-]*+(?:\(?[A-Ja-j][.)] )?\*\*[^*]+\*\*$")
_LISTED_MARK = re.compile(rf"{_WORD_MARK}$", re.I)
_QUOTE = re.compile(r"(?<![^\r\n])[ \t]*>")
_BULLET = re.compile(r"^\s*+[-*+•]\s+")
_TICKS, _CROSSES = set("✅✓✔"), set("❌✗✘")
_SCENARIO = re.compile(
    r"[\s>#*_]*+(?:Scenario|SCENARIO|Case [Ss]tudy|Context|Passage)(?: \w{1,3})?(?: ?\(.*?\))?"
    r"[*_]*+(?::|\.\*| [-\u2013\u2014]|$)"
)
_ATTRIBUTE = re.compile(r"""\s*+(\w+)=(\{)?""")
_KEY_PAIR = re.compile(r"(?<![\w.])[Qq]?(\d{1,4})\s?[-.:)=\u2013]\s?\**([A-Ja-j])\b")
_GIVES_ANSWER = re.compile(r"(?i:\W*(?:the )?(?:correct )?ans)|\s*[✅→➡👉]\ufe0f?\s*\*\*[A-J]\b")
_NEXT_LETTER = re.compile(r"\s+\(?([B-Jb-j])[.)]\s+")
_AIKEN = re.compile(r"[^\r\n]+\s+(?:[A-J][.)] [^\r\n]+\s+)+ANSWER: ?[A-J]")
_HOW_TO_KEY = "Put `(correct)` after the correct option, or `Answer: B` below the options."
_HOW_TO_LIST = "Write each on its own line, as `A. text`, `B. text` and so on."


@dataclass(frozen=True)
class _Span:
    """Lines `first` up to `stop`."""

    first: int
    stop: int


@dataclass
class _Below:
    """What follows a question's options, down to the line `stop`."""

    stop: int
    keys: list[Key] = field(default_factory=list)
    passages: list[tuple[int, int]] = field(default_factory=list)  # of the rationale, as offsets
    labelled: int | None = None  # which of them is under `Rationale:`
    margin: str = ""
    settled: bool = False  # an option is marked, and the question has a title, so prose explains it


def prose_entries(source: BankText) -> list[RawQuestion]:
    return _Reader(source).entries()


def is_aiken(source: BankText, entries: list[RawQuestion]) -> bool:
    """Moodle's plainest format. It reads as any text does, but nothing may be added to it."""
    return (
        source.path.suffix.lower() not in (".md", ".mdx", ".markdown")
        and bool(entries)
        and all(e.problem or _AIKEN.fullmatch(source.text, e.start, e.end) for e in entries)
    )


class _Reader:
    def __init__(self, source: BankText) -> None:
        self.source, self.lines = source, classify(source)
        self.lines.append(Line(LineKind.BREAK, len(source.text), len(source.text), ""))
        self._promote_lists()
        self.rationale_label = next(
            (
                x.text[: x.body].strip()
                for x in self.lines
                if x.kind is LineKind.RATIONALE and "<" not in x.text[: x.body]
            ),
            "Rationale:",
        )
        self.looks: set[str] = set()
        self.passed_over: set[str] = set()
        self.found: list[RawQuestion] = []
        self.keyless: dict[str, list[int]] = {}  # positions in `found`, by id
        self.stressed: dict[int, tuple[int, ...]] = {}  # options, by their question's offset
        self.scenario = ""  # of the section being read

    def _promote_lists(self) -> None:
        """A plain list that ends a numbered question is its options, if it has a key."""
        lines = self.lines
        for at, line in enumerate(lines):
            if line.kind is not LineKind.HEADING and not (
                line.kind is LineKind.NUMBERED and "?" in line.text
            ):
                continue
            first = self._skip_blank(at + 1)
            while lines[first].kind is LineKind.TEXT and not _BULLET.match(lines[first].text):
                first = self._skip_blank(first + 1)
            stop, numbered = first, lines[first].label == "1"
            while (
                lines[stop].label == str(stop - first + 1) and "?" not in lines[stop].text
                if numbered
                else _BULLET.match(lines[stop].text)
                and (lines[stop].kind is LineKind.TEXT or lines[stop].label in _TICKS)
            ):
                stop += 1
            marks = {bool(_MARK.search(x.text)) for x in lines[first:stop]}
            following = lines[self._skip_blank(stop)].kind
            if (
                stop - first > 1
                and following is not LineKind.OPTION
                and (len(marks) == 2 or following is LineKind.ANSWER)
            ):
                for n in range(first, stop):
                    own = lines[n]
                    body = own.body if numbered else len(own.text) - len(_BULLET.sub("", own.text))
                    lines[n] = replace(own, kind=LineKind.OPTION, label="[ ]", body=body)

    def entries(self) -> list[RawQuestion]:
        loose = self._read()
        if self.passed_over & self.looks:  # a list above the question that it looks like
            loose = self._read()
        entries = [
            e
            if e.keys or e.marked or e.problem
            else replace(e, marked=self.stressed[e.start])
            if 0 < len(self.stressed.get(e.start, ())) < len(e.options)
            else replace(
                e, problem=self.source.error(e.start, f"this question has no key. {_HOW_TO_KEY}")
            )
            for e in self.found
        ]
        self._tell_of_leftovers(loose, entries)
        numbers = [entry.id for entry in entries if entry.id.isdigit()]
        if len(set(numbers)) < len(numbers):  # numbering that restarts in each section
            return [replace(entry, id="") if entry.id.isdigit() else entry for entry in entries]
        return entries

    def _read(self) -> list[Line]:
        """Finds the questions, and gives the lines that belong to none."""
        self.found, self.keyless, self.scenario = [], {}, ""
        loose: list[Line] = []
        done = floor = at = 0
        while at < len(self.lines):
            options = self._options(at)
            if len(options) > 1 or (options and len(self._on_one_line(options[0])) > 1):
                span = self._question(floor, options)
            elif self.lines[at].kind is LineKind.COMPONENT:
                span = self._component(floor, at)
            else:
                span = self._table(at) or self._listed_answer(at) or self._true_or_false(floor, at)
            if span:
                loose += self.lines[done : span.first]
                done = floor = at = span.stop
            elif len(options) > 1:
                at = options[-1].stop
                floor = floor if self._is_marked_list(options) else at
            else:
                at = options[-1].stop if options else at + 1
        return loose + self.lines[done:]

    def _tell_of_leftovers(self, loose: list[Line], entries: list[RawQuestion]) -> None:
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
                    or _MARK.search(line.text)
                )
                and not line.text.lstrip().startswith("#")
            ):
                heading = line
            marked = line.kind is not LineKind.CODE and (
                _MARK.search(line.text)
                if heading or (line.kind is LineKind.OPTION and line.label.isalpha())
                else line.kind is not LineKind.BREAK and _LISTED_MARK.search(line.text)
            )
            if heading and (is_bank or marked):
                if heading is not told:
                    told, problem = heading, f"this question has no options to read. {_HOW_TO_LIST}"
                    self.source.pass_over(self.source.error(heading.start, problem), heading.label)
                if line.kind is LineKind.BREAK:
                    heading = None
            elif marked or (
                is_bank and line.kind in (LineKind.RATIONALE, LineKind.ANSWER) and line.content
            ):
                problem = (
                    "this key or rationale belongs to no question's options. "
                    f"It goes directly below them. {_HOW_TO_LIST}"
                )
                self.source.pass_over(self.source.error(line.start, problem))

    def _skip_blank(self, at: int) -> int:
        while self.lines[at].kind is LineKind.BLANK:
            at += 1
        return at

    def _paragraph_end(self, at: int) -> int:
        """A wrapped line may begin like anything, as in `A. ` or `404. `."""
        at += 1
        while True:
            line = self.lines[at]
            if "<" in self.source.text[self.lines[at - 1].end : line.start]:  # a closing tag
                return at
            if (
                (
                    line.kind is LineKind.NUMBERED
                    and not self._leads_to_options(at)
                    and _id(line.label) not in self.keyless
                )
                or (line.kind is LineKind.TEXT and not reason_start(line.text))
                or line.label in _TICKS | _CROSSES
                or (line.kind is LineKind.OPTION and len(self._options(at)) < 2)
            ):
                at += 1
            else:
                return at

    def _leads_to_options(self, at: int) -> bool:
        at += 1
        while self.lines[at].kind is LineKind.TEXT:
            at += 1
        at = self._skip_blank(at)
        while self.lines[at].kind is LineKind.CODE:
            at += 1
        line = self.lines[self._skip_blank(at)]
        return line.kind is LineKind.COMPONENT or line.label in (
            "A",
            "a",
            "[ ]",
            "[x]",
            "[X]",
            *_TICKS,
            *_CROSSES,
        )

    def _options(self, at: int) -> list[_Span]:
        """The run of options that starts at this line."""
        options: list[_Span] = []
        family = _family(self.lines[at].label)
        while (line := self.lines[at]).kind is LineKind.OPTION and _family(line.label) == family:
            if options and line.text.lstrip().startswith("<"):  # the answer, in its wrapper
                break
            in_order = line.label.lower() == chr(ord("a") + len(options))
            if family == "a" and not in_order and (len(options) < 2 or line.label.lower() == "a"):
                break
            stop = at + 1
            if not line.content and self.lines[self._skip_blank(stop)].kind is LineKind.CODE:
                stop = self._skip_blank(stop)
            while self._continues_option(stop):
                stop += 1
            options.append(_Span(at, stop))
            at = self._skip_blank(stop)
        return options

    def _on_one_line(self, option: _Span) -> list[str]:
        """The options in `A) one  B) two  C) three`."""
        first, *rest = _NEXT_LETTER.split(self._text(option))
        letters = self.lines[option.first].label + "".join(rest[::2])
        return [first, *rest[1::2]] if "abcdefghij".startswith(letters.lower()) else []

    def _continues_option(self, at: int) -> bool:
        line = self.lines[at]
        if line.kind is LineKind.NUMBERED:
            return not self._leads_to_options(at)
        return line.kind in (LineKind.TEXT, LineKind.CODE) and not line.body

    def _stem(self, floor: int, options: int) -> _Span:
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
                    return _Span(at, stop)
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
            return _Span(numbered, stop)
        if unlabelled is not None:  # the code that it asks about may stand above it
            above = range(unlabelled - 1, top - 1, -1)
            shown = takewhile(lambda n: lines[n].kind in (LineKind.CODE, LineKind.BLANK), above)
            return _Span(self._skip_blank(min(shown, default=unlabelled)), stop)
        if floor < top and _is_a_question(lines[top - 1]):
            return _Span(top - 1, stop)
        if floor < top < stop and re.match(r"###|[-*_]{3}", lines[top - 1].text):
            return _Span(self._skip_blank(top), stop)
        first = max(floor, stop - 1)
        while first > floor and (
            lines[first].kind is LineKind.CODE
            or lines[first].kind is LineKind.BLANK
            or lines[first - 1].kind not in (LineKind.BLANK, LineKind.BREAK, LineKind.WRAPPER)
        ):
            first -= 1
        return _Span(first, stop)

    def _opens_steps(self, at: int) -> bool:
        return self.lines[at].label == "1" and self.lines[at + 1].label == "2"

    def _scenario(self, floor: int, stem: int) -> str:
        """A paragraph that is named so is the next question's. A section is its questions'."""
        own = ""
        for at in range(floor, stem):
            line = self.lines[at]
            if line.kind is LineKind.BREAK and line.text.startswith("#"):
                self.scenario = own = ""
            if (
                line.kind is not LineKind.CODE
                and _SCENARIO.match(line.text)
                and not (own and line.kind is LineKind.TEXT)
            ):
                below = (x.text for x in self.lines[at + 1 : stem] if x.kind is not LineKind.BREAK)
                own = one_line(" ".join([line.content, *below]))
                shared = line.kind is LineKind.BREAK or re.search(
                    r"(?i)\b(?:questions|Q\d+ ?[-\u2013])", line.text
                )
                self.scenario = own if shared else ""
        return own or self.scenario

    def _text(self, span: _Span) -> str:
        first, *rest = self.lines[span.first : span.stop] or [self.lines[-1]]
        quoted = _QUOTE.match(first.text)
        others = (
            _QUOTE.sub("", x.text) if quoted else x.text
            for x in rest
            if x.kind is not LineKind.WRAPPER
        )
        # A backslash at the end of a line is Markdown's line break.
        return one_line(" ".join(text.removesuffix("\\") for text in [first.content, *others]))

    def _block_end(self, at: int) -> int:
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
            depth = len(_margin(lines[at]))
            return next(
                (n for n in rest if lines[n].text and len(_margin(lines[n])) <= depth),
                len(lines) - 1,
            )
        return 0

    def _below(self, at: int, options: list[str], numbered: bool, below: _Below) -> _Below:
        """The answer and the rationale, in either order, and all that goes on from them."""
        lines, inside, adjoins = self.lines, 0, bool(below.passages)
        while True:
            at = self._skip_blank(at)
            line = lines[at]
            if at >= inside and (end := self._block_end(at)):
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
                following = self._skip_blank(at + 1)
                if following < inside - 1 or (
                    lines[following].kind is LineKind.TEXT and not self._leads_to_options(following)
                ):
                    last = following
            elif at == len(lines) - 1:
                return below
            stop = self._paragraph_end(last)
            stop = min(stop, inside) if at < inside else stop
            start, end = line.start + line.body, lines[stop - 1].end
            if line.kind not in (LineKind.ANSWER, LineKind.RATIONALE):
                start = line.start + (line.lead or len(_margin(line)))
            text = self.source.text[start:end]
            answer = None
            if not below.keys and line.kind is LineKind.ANSWER:
                answer = split_answer(text, options) or (one_line(text).strip("*_ "), len(text))
            elif (
                not below.keys
                and line.kind in (LineKind.TEXT, LineKind.OPTION)
                and (at < inside or _GIVES_ANSWER.match(text))
            ):
                answer = split_answer(text, options, bare=True)
            if answer:
                below.keys, below.margin = (
                    [Key(answer[0], line.start)],
                    _margin(line) * (at < inside),
                )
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

    def _answers_earlier_questions(self, first: int, stop: int) -> bool:
        """Whether this block is the key to the whole page, folded away below its last question."""
        line = next((x for x in self.lines[first:stop] if x.content.strip()), self.lines[first])
        is_listed = (
            line.kind in (LineKind.HEADING, LineKind.NUMBERED) and _id(line.label) in self.keyless
        )
        return bool(self.keyless) and (is_listed or bool(line.table))

    def _goes_on(self, at: int, stop: int, numbered: bool, below: _Below) -> bool:
        """Whether this paragraph is more of the rationale, and not the start of something else."""
        line = self.lines[at]
        if line.kind is LineKind.TEXT and reason_start(line.text):
            return True
        if (
            not (below.keys or below.passages or below.settled)
            or line.table
            or _SCENARIO.match(line.text)
        ):
            return False
        if line.kind is LineKind.OPTION and (below.keys or below.passages):  # on each option
            return True
        if line.kind is not LineKind.CODE and (
            line.kind is not LineKind.TEXT
            or (
                self._leads_to_options(at)
                and not (numbered and self.lines[stop - 1].text.rstrip("*_").endswith(":"))
            )
        ):
            return False
        is_title = stop == at + 1 and not re.search(r"[.!?:\]][\W_]*$|://|^\s*[-*+>`~]", line.text)
        is_last = self._skip_blank(stop) == len(self.lines) - 1
        if (
            not (numbered or below.settled)
            and line.kind is LineKind.TEXT
            and (is_last or self.lines[self._skip_blank(stop)].kind is LineKind.ANSWER)
        ):
            return False
        return line.kind is LineKind.CODE or not is_title

    def _is_marked_list(self, options: list[_Span]) -> bool:
        return _family(self.lines[options[0].first].label) == "✅"

    def _question(self, floor: int, options: list[_Span]) -> _Span | None:
        lines, stem = self.lines, self._stem(floor, options[0].first)
        heading, labels = lines[stem.first], [lines[span.first].label for span in options]
        written = list(map(self._text, options)) if options[1:] else self._on_one_line(options[0])
        texts = [_without_open_bold(one_line(_MARK.sub("", x)).rstrip("❌✗✘ ")) for x in written]
        numbered = heading.kind in (LineKind.HEADING, LineKind.NUMBERED)
        marked = tuple(
            index
            for index, span in enumerate(options)
            if labels[index].lower() == "[x]"
            or any(_MARK.search(line.text) for line in lines[span.first : span.stop])
        )
        if len(options) == 1:
            marked = tuple(index for index, text in enumerate(written) if _MARK.search(text))
        is_titled = heading.kind is LineKind.HEADING or _is_a_question(heading)
        below = _Below(options[-1].stop, settled=bool(marked) and is_titled)
        below = self._below(options[-1].stop, texts, numbered, below)
        if len(options) == 1 and not (marked or below.keys or numbered):
            return None
        asked = (
            is_titled
            or "?" in self._text(stem)[-40:]
            or bool(below.keys)
            or below.labelled is not None
        )
        family = _family(labels[0])
        if family == "✅" and not (
            (marked and set(labels) & _CROSSES)
            or (heading.kind is LineKind.HEADING and len(marked) < len(labels))
        ):
            return None
        # An unnumbered question is known only by how its options are labelled.
        look = _shape(heading.text[: heading.body]) or (labels[0] if family == "a" else family)
        if (family != "a" or not marked) and not asked and look not in self.looks:
            self.passed_over.add(look)
            return None
        self.looks.add(look)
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

    def _true_or_false(self, floor: int, at: int) -> _Span | None:
        line = self.lines[at]
        if line.kind is not LineKind.ANSWER or not re.match(
            r"(?i)\W*(?:true|false)\b", line.content
        ):
            return None
        stem = self._stem(floor, at)
        if self.lines[stem.first].kind not in (LineKind.HEADING, LineKind.NUMBERED):
            return None
        return self._add(
            floor, stem, RawQuestion("", 0, 0), self._below(at, [], True, _Below(at + 1))
        )

    def _component(self, floor: int, at: int) -> _Span | None:
        """`<Question choices={[{text: "…", explain: "…", correct: true}]} />`."""
        source, line = self.source, self.lines[at]
        stem, end, values = self._stem(floor, at), line.start + line.body, {}
        try:
            while attribute := _ATTRIBUTE.match(source.text, end):
                values[names.plain(attribute[1])] = value = literal_at(source, attribute.end())
                end = (
                    source.text.find("}", value.end) + 1 or value.end if attribute[2] else value.end
                )
            if "questions" in values:
                self.found += tree_entries(source, [values["questions"]])
                return _Span(at, source.line(max(end, source.text.find(">", end))))
            parts = {
                part: [values[n] for n in wanted if n in values]
                for part, wanted in names.BY_PART.items()
            }
            if not parts["options"]:
                raise source.error(line.start, "this component has no `choices` or `options`.")
            keys = [key for node in parts["key"] for key in node.children or [node]]
            entry, feedback = with_options(source, parts["options"][0], keys)
        except Unreadable as problem:
            return self._add(floor, stem, RawQuestion("", 0, 0, problem=problem), _Below(at + 1))
        own = [(n.text, Slot(n.style, n.start + 1, n.end - 1)) for n in parts["rationale"]]
        text, slot = next(iter(own), None) or keys_feedback(feedback, entry.marked) or ("", None)
        entry = replace(
            entry, stem=" ".join(n.text for n in parts["stem"]), rationale=text, slot=slot
        )
        if entry.stem and self.lines[stem.first].kind not in (LineKind.HEADING, LineKind.NUMBERED):
            stem = _Span(at, at)
        closing = source.text.find(">", end)
        return self._add(floor, stem, entry, _Below(source.line(max(end, closing))))

    def _add(self, floor: int, stem: _Span, entry: RawQuestion, below: _Below) -> _Span:
        heading = self.lines[stem.first]
        own = _without_open_bold(self._text(stem)) if stem.first < stem.stop else ""
        entry = replace(
            entry if entry.slot else self._explained(entry, below),
            id=heading.label if heading.kind in (LineKind.HEADING, LineKind.NUMBERED) else "",
            start=heading.start,
            end=self.lines[below.stop - 1].end,
            stem=f"{self._scenario(floor, stem.first)} {own} {entry.stem}",
            heading=heading.text[: heading.body],
        )
        if not (entry.keys or entry.marked):
            self.keyless.setdefault(_id(entry.id or str(len(self.found) + 1)), []).append(
                len(self.found)
            )
        self.found.append(entry)
        return _Span(stem.first, below.stop)

    def _explained(self, entry: RawQuestion, below: _Below) -> RawQuestion:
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
        quoted = _QUOTE.match(self.lines[first].text)

        def words(since: int) -> str:
            text = source.text[since:end]
            return one_line(_QUOTE.sub("", f".{text}")[1:] if quoted else text)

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

    def _answer(self, id: str) -> int | None:
        """The position of the first question with this id that is waiting for its key."""
        waiting = self.keyless.get(_id(id))
        position = waiting.pop(0) if waiting else None
        if not waiting:
            self.keyless.pop(_id(id), None)
        return position

    def _listed_answer(self, at: int) -> _Span | None:
        """`3. B, because`, `Q3` above `Answer: B`, or `1-B 2-C`, anywhere below the question."""
        line = self.lines[at]
        if not self.keyless or line.kind is LineKind.CODE:
            return None
        pairs = _KEY_PAIR.findall(line.text)
        if (
            pairs
            and not re.search(r"\w", re.sub(r"(?i)answers?|key", "", _KEY_PAIR.sub("", line.text)))
            and (len(pairs) > 1 or line.kind is LineKind.TEXT)
        ):
            for id_, letter in pairs:
                if (n := self._answer(id_)) is not None:
                    self.found[n] = replace(self.found[n], keys=[Key(letter, line.start)])
            return _Span(at, at + 1)
        if (
            line.kind not in (LineKind.HEADING, LineKind.NUMBERED)
            or _id(line.label) not in self.keyless
        ):
            return None
        position = self.keyless[_id(line.label)][0]
        entry, stop = self.found[position], self._paragraph_end(at)
        start, end = line.start + line.body, self.lines[stop - 1].end
        below = _Below(stop)
        if answer := split_answer(self.source.text[start:end], entry.options, bare=True):
            below.keys = [Key(answer[0], line.start)]
            below.passages = [(start + answer[1], end)] * (start + answer[1] < end)
        if not self._below(stop, entry.options, False, below).keys:
            return None
        self._answer(line.label)
        explained = self._explained(entry, below)
        if not explained.rationale:  # a new one goes on the key's own line
            end = self.lines[below.stop - 1].end
            explained = replace(explained, slot=Slot(StringStyle.PROSE, end, end, " - "))
        self.found[position] = explained
        return _Span(at, below.stop)

    def _table(self, at: int) -> _Span | None:
        """Of whole questions, or of the answers to those above."""
        if not (table := self.lines[at].table):
            return None
        header, span = Header(self.source, "|", table[0]), _Span(at, at + len(table) + 1)
        if header.is_of_questions and header.columns("key") and len(header.option_columns()) > 1:
            self.found += table_entries(self.source, header, list(table[1:]))
            return span
        keys = [n for n, name in enumerate(header.names) if n and (name in (*names.KEY, "a"))]
        answered = [
            self._table_answer(row, key, following, header)
            for key, following in zip(
                keys, [*(n - 1 for n in keys[1:]), len(table[0])], strict=False
            )
            for row in table[1:]
        ]
        return span if any(answered) else None

    def _table_answer(self, row: Row, key: int, stop: int, header: Header) -> bool:
        first = max((n + 1 for n in range(key) if header.names[n] == header.names[key]), default=0)
        if not row[key].text or (position := self._answer(row[first].text)) is None:
            return False
        entry, cell = self.found[position], row[key]
        text, rest = split_answer(cell.text, entry.options) or (
            cell.text.strip("*_`"),
            len(cell.text),
        )
        parts: list[Part] = [(entry.rationale, entry.slot)] if entry.rationale else []
        if rest < len(cell.text):
            parts.append((cell.text[rest:], replace(cell.slot, start=cell.start + rest)))
        parts += [
            (row[n].text, row[n].slot)
            for n in range(key + 1, stop)
            if names.explains(header.names[n])
            or header.names[n] in ("notes", "note", "because")
            or len(row[n].text.split()) > 5
        ]
        rationale, slot = joined(parts or [("", entry.slot)])
        self.found[position] = replace(
            entry, keys=[Key(text, cell.start)], rationale=rationale, slot=slot
        )
        return True


def _id(label: str) -> str:
    """`Q03` among the answers is question `3`."""
    return re.sub(r"^(?:question|q)? ?0*(?=\d)", "", label.strip("*_`#.:) ").lower())


def _is_a_question(line: Line) -> bool:
    """A section heading that asks something."""
    return line.kind is LineKind.BREAK and line.text.startswith("##") and line.content.endswith("?")


def _family(label: str) -> str:
    return "[" if label.startswith("[") else "a" if label.isalpha() else "✅"


def _margin(line: Line) -> str:
    return line.text[: len(line.text) - len(line.text.lstrip(" \t>"))]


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
