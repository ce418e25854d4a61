"""Changing one rationale, or one passage of prose, and nothing else."""

import html
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from mcpprobe.errors import UsageError
from mcpprobe.exam.banks.escaping import spelled, visible_spans
from mcpprobe.exam.banks.files import encoded
from mcpprobe.exam.banks.model import (
    LINE_END,
    Bank,
    BankText,
    Question,
    Slot,
    StringStyle,
    one_line,
    visible_length,
)
from mcpprobe.exam.banks.reading import parse

_QUOTED = {
    StringStyle.YAML_PLAIN: StringStyle.YAML_DOUBLE,
    StringStyle.CELL_BARE: StringStyle.CELL_QUOTED,
}
_NEEDS_QUOTES = {StringStyle.YAML_PLAIN: r": | #", StringStyle.CELL_BARE: '[,;"|]'}
_FOLDING = (
    StringStyle.YAML_DOUBLE,
    StringStyle.YAML_SINGLE,
    StringStyle.YAML_PLAIN,
    StringStyle.YAML_BLOCK,
)
_MARGIN = re.compile(r"[ \t]*(?:>[ \t]*)*")
_BULLET = re.compile(r"(?:[-*+•]|\d+[.)])[ \t]+")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n|\r[ \t]*\r")


_Edits = list[tuple[int, int, str]]

_NARROWEST, _WIDEST = 40, 130
# At the start of a line these would open a list, a heading, a quote, an option or a comment.
_MARKUP = (
    r"[-+*](?: |$)|[-=_]{2}|[>#|<]|```|~~~|\(?\w[.)] |\d+[.):] "
    r"|(?i:question|answers?|correct|rationale|explanation|feedback)\b"
)
_BREAKABLE = re.compile(f" (?!{_MARKUP})")


def edit_rationale(bank: Bank, question_id: str, new: str, replacing: str | None = None) -> Bank:
    """Adds the sentence `new` to a rationale, or puts it in place of `replacing`."""
    question, new = bank.question(question_id), one_line(new)
    expected, attempts = _plan(bank, BankText(bank.path, bank.text), question, new, replacing)
    if expected == question.rationale:
        return bank
    for edits in attempts:
        if edited := _verified(bank, edits, {question.id: expected}):
            return edited
    raise UsageError(
        f"{_where(bank, question)} cannot be edited without changing how the bank reads, so "
        f"nothing was changed. Add this by hand: {new}"
    )


def add_to_rationales(bank: Bank, additions: dict[str, str]) -> Bank:
    """By question id. The bank is read back once, unless some edit needs another attempt."""
    if len(additions) < 2:
        return edit_rationale(bank, *next(iter(additions.items()))) if additions else bank
    source, edits, expected = BankText(bank.path, bank.text), list[tuple[int, int, str]](), {}
    for id_, new in additions.items():
        question = bank.question(id_)
        expected[question.id], attempts = _plan(bank, source, question, one_line(new), None)
        edits += next(attempts, [])
    # A table's new column is asked for by every row, and has to come before any cell's text.
    edits = sorted(dict.fromkeys(edits), key=lambda edit: '"' in edit[2])
    if edited := _verified(bank, edits, expected):
        return edited
    pairs = list(additions.items())
    for half in (pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]):
        bank = add_to_rationales(bank, dict(half))
    return bank


def _where(bank: Bank, question: Question) -> str:
    return f"{bank.path}, line {question.line}: the rationale of question {question.id}"


def _plan(
    bank: Bank, source: BankText, question: Question, new: str, replacing: str | None
) -> tuple[str, Iterator[_Edits]]:
    """The expected rationale, and the alternative edits that may produce it."""
    if bank.format == "aiken":
        command = ["mcpprobe", "exam", "export", str(bank.path), "--format", "gift", "--output"]
        raise UsageError(
            f"{bank.path} is in Aiken format, which has no place for a rationale. Export it, and "
            f"cite in the new file: {shlex.join([*command, str(bank.path.with_suffix('.gift'))])}"
        )
    if question.slot is None:
        raise UsageError(
            f"{_where(bank, question)} is not a string of its own. Write it out as one."
        )
    old = question.rationale
    if replacing is None:
        ends = [0, *(match.end() for match in re.finditer(r"\S", old))]
        first = last = ends[-1 - question.slot.trailing]
        expected = one_line(f"{old[:first]} {new} {old[last:]}")
    else:
        replacing = one_line(replacing)
        if not replacing or (first := old.find(replacing)) < 0:
            raise UsageError(f"{_where(bank, question)} does not hold {replacing!r}.")
        last = first + len(replacing)
        expected = one_line(old[:first] + new + old[last:])
    return expected, _attempts(bank, source, old, question.slot, first, last, new)


def _verified(bank: Bank, edits: _Edits, rationales: dict[str, str]) -> Bank | None:
    """The edited bank, or None if anything but these rationales changed."""
    wanted = [replace(q, rationale=rationales.get(q.id, q.rationale)) for q in bank.questions]
    edited = _reread(bank, _applied(bank.text, edits))
    if edited is None or _content(edited.questions) != _content(wanted):
        return None
    encoded(edited)
    return edited


def replace_text(bank: Bank, old: str, new: str) -> Bank:
    """Replaces the first `old` outside every question, however it is wrapped."""
    source, new = BankText(bank.path, bank.text), one_line(new)
    styles = {
        "json": [StringStyle.JSON],
        "yaml": [StringStyle.PROSE, StringStyle.YAML_DOUBLE, StringStyle.YAML_SINGLE],
    }
    slots = [q.slot for q in bank.questions if q.slot]
    for style in styles.get(bank.format, [StringStyle.PROSE]) if old.strip() else []:
        words = spelled(style, one_line(old), ascii_only=False).split()
        pattern = r"(?:\s*[\r\n][\s>#]*|\s+)".join(map(re.escape, words))
        for match in re.finditer(pattern, bank.text):
            start, end = match.span()
            if any(slot.start <= start < slot.end for slot in slots):
                continue
            written = spelled(style, new, ascii_only=False)
            if bank.format == "markdown":
                written = _fitted_to_prose(source, start, end, written)
            edited = _reread(bank, bank.text[:start] + written + bank.text[end:])
            if edited and _content(edited.questions) == _content(bank.questions):
                encoded(edited)
                return edited
    raise UsageError(
        f"{bank.path} does not hold {one_line(old)!r} where it can be replaced without changing "
        f"a question. Put this in its place by hand: {new}"
    )


def _reread(bank: Bank, text: str) -> Bank | None:
    try:
        edited = parse(bank.path, text, bank.stored, bank.options)
    except UsageError:
        return None
    return (
        edited if (edited.format, len(edited.unread)) == (bank.format, len(bank.unread)) else None
    )


def _content(questions: list[Question] | tuple[Question, ...]) -> list[object]:
    return [(q.id, q.stem, q.options, q.keys, q.rationale) for q in questions]


def _attempts(
    bank: Bank, source: BankText, old: str, slot: Slot, first: int, last: int, new: str
) -> Iterator[_Edits]:
    """The smallest edit first: an unquoted string gets quotes only if it needs them."""
    text = bank.text
    spans = _spans(source, slot) if old and not slot.before else []
    before, through = (visible_length(old[:index]) - slot.skipped for index in (first, last))
    if before < 0 or through > len(spans):
        return
    if not spans:
        start, end = slot.start, slot.end
    elif first == last:
        start = end = spans[through - 1][1]
        new = f" {new}"
    else:
        start, end = spans[before][0], spans[through - 1][1]
        if not new and before:  # a removal takes the space before it too
            start = spans[before - 1][1] if old[last : last + 1] in ("", " ") else start
    # A file that escapes what is not ASCII, or cannot hold it, gets escapes.
    ascii_only = not bank.stored.encoding.startswith("utf") or (text.isascii() and "\\u" in text)
    written = spelled(slot.style, html.escape(new, False) if slot.html else new, ascii_only)
    if not re.search(_NEEDS_QUOTES.get(slot.style, "(?!)"), new):
        for body in dict.fromkeys([_fitted(source, slot, start, end, written), written]):
            edits = [(at, at, insertion) for at, insertion in slot.elsewhere]
            yield [*edits, (start, end, slot.before + body + slot.after)]
    if quoted := _QUOTED.get(slot.style):
        head, tail = (
            re.sub(r"[^\r\n\t]+", lambda part: spelled(quoted, part[0], False), kept)
            for kept in (text[slot.start : start], text[end : slot.end])
        )
        body = _fitted(source, slot, start, end, spelled(quoted, new, ascii_only))
        yield [(slot.start, slot.end, f'"{head}{body}{tail}"')]


def _spans(source: BankText, slot: Slot) -> list[tuple[int, int]]:
    spans = visible_spans(slot, source.text)
    line = source.text[source.line_start(slot.start) : slot.start]
    if slot.style is StringStyle.PROSE and line.lstrip().startswith(">"):
        margins = (source.text[source.line_start(start) : end].strip() for start, end in spans)
        return [span for span, margin in zip(spans, margins, strict=True) if margin != ">"]
    return spans


def _applied(text: str, edits: _Edits) -> str:
    parts, at = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[0]):
        parts += [text[at:start], replacement]
        at = end
    return "".join([*parts, text[at:]])


def _fitted(source: BankText, slot: Slot, start: int, end: int, words: str) -> str:
    if slot.style is StringStyle.PROSE:
        return _fitted_to_prose(source, start, end, words, slot.before)
    if slot.style not in _FOLDING or source.line(slot.start) == source.line(slot.end):
        return words
    lines = source.text[source.line_start(slot.start) : slot.end]
    width = wrap_width(lines) or prose_width(source.text)
    last_line = source.text[source.line_start(slot.end) : slot.end]
    margin = last_line[: len(last_line) - len(last_line.lstrip())]
    return _wrapped_at(source, start, end, words, width, margin)


def _fitted_to_prose(source: BankText, start: int, end: int, words: str, label: str = "") -> str:
    text = source.text
    if label.strip():  # a new paragraph
        label = label.lstrip("\r\n")
        width = prose_width(text)
        line_break = source.newline(start) + _margin_under(label)
        return wrapped(words, len(label), width, line_break) if width else words
    line = text[source.line_start(start) : source.line_end(start)]
    if line.lstrip().startswith(("|", "#")):
        return words
    top = max((m.end() for m in _BLANK_LINE.finditer(text, max(0, start - 5000), start)), default=0)
    bottom = _BLANK_LINE.search(text, end)
    paragraph = text[top : bottom.start() if bottom else len(text)].rstrip()
    page = prose_width(text)
    own = (
        wrap_width(paragraph) if page or prose_width(paragraph) or end > start + len(line) else None
    )
    return _wrapped_at(source, start, end, words, max(own or 0, page or 0), _margin_under(line))


def _margin_under(line: str) -> str:
    margin = match[0] if (match := _MARGIN.match(line)) else ""
    bullet = _BULLET.match(line, len(margin))
    return margin + " " * (len(bullet[0]) if bullet else 0)


def _wrapped_at(
    source: BankText, start: int, end: int, words: str, width: int | None, margin: str
) -> str:
    if not width:
        return words
    column, trailing = start - source.line_start(start), source.line_end(end) - end
    return wrapped(words, column, width, source.newline(start) + margin, trailing)


def wrap_width(paragraph: str) -> int | None:
    """The width at which this text is hard-wrapped, if it is."""
    lines = LINE_END.split(paragraph)
    widths = [
        len(line)
        for line, following in pairwise(lines)
        if following.strip() and not line.endswith("  ") and len(line) >= _NARROWEST
    ]
    if not widths or max(widths) > _WIDEST:
        return None
    return max(*widths, min(len(lines[-1]), _WIDEST))


@lru_cache(maxsize=4)
def prose_width(text: str) -> int | None:
    """The width of a page, from its lines that break off in mid-sentence."""
    widths = sorted(
        len(line)
        for line, following in pairwise(LINE_END.split(text))
        if line[-1:].isalpha()
        and _NARROWEST <= len(line) <= _WIDEST
        and re.match(r"\s*[a-z]{2,}[ ,.]", following)
    )
    return widths[len(widths) * 9 // 10] if widths else None


def wrapped(words: str, column: int, width: int, line_break: str, trailing: int = 0) -> str:
    """Breaks only at spaces. `words` starts at `column`, and `trailing` characters follow it."""
    first, *rest = _BREAKABLE.split(words)
    indent = len(line_break.lstrip("\r\n"))
    parts, column = [first], column + len(first)
    for index, word in enumerate(rest, 1):
        needed = len(word) + (trailing if index == len(rest) else 0)
        if word and column + 1 + needed > width:
            parts += [line_break, word]
            column = indent + len(word)
        else:
            parts += [" ", word]
            column += 1 + len(word)
    return "".join(parts)
