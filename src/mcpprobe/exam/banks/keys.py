"""Turning keys, however they are written, into positions."""

import re
from dataclasses import dataclass, field, replace

from mcpprobe.exam.banks.model import (
    NOTHING_TO_CITE,
    BankText,
    Question,
    Slot,
    Unreadable,
    labels_in,
    one_line,
    visible_length,
)

_NUMBER = re.compile(r"(\d{1,3})(?:\.0+)?")
_LETTER = re.compile(r"(?:(?:option|choice)[ _]?)?\(?([a-z])[.):]?", re.I)
_LETTER_AND_TEXT = re.compile(r"\(?([a-z])[.):] (.+)", re.I)
_TWO_LETTERS = re.compile(r"\A([a-z])\) (?=\(?\1[.):] )", re.I)
_SEPARATOR = re.compile(r" ?(?:[,;|&]|(?<!n)/|\band\b) ?", re.I)
_LETTERS = re.compile("A?B?C?D?E?F?G?H?")
_TRUTH = {"true": "A", "false": "B"}
# Markup, and the quotes and dashes that an editor may have curled in only one of two copies.
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---", "`*")


@dataclass(frozen=True)
class Key:
    text: str
    at: int
    quoted: bool = False  # a string for certain, even if it holds digits


@dataclass(frozen=True)
class RawQuestion:
    """A question whose keys are still as written."""

    id: str
    start: int
    end: int
    stem: str = ""
    options: list[str] = field(default_factory=list)
    keys: list[Key] = field(default_factory=list)
    rationale: str = ""
    slot: Slot | None = None
    marked: tuple[int, ...] = ()  # options that are themselves marked as correct
    base: int | None = None  # the first option's number, where the format settles it
    heading: str = ""
    feedback: tuple[str, ...] = ()
    problem: Unreadable | None = None  # it still takes up a position


Part = tuple[str, Slot | None]


def joined(parts: list[Part], main: int = 0) -> Part:
    """A rationale from its parts. New text goes into the main one."""
    texts, slot = [text for text, _ in parts], parts[main][1]
    before, after = (visible_length("".join(some)) for some in (texts[:main], texts[main + 1 :]))
    if slot and (before or after):
        slot = replace(slot, skipped=slot.skipped + before, trailing=slot.trailing + after)
    return one_line(" ".join(texts)), slot


def keys_feedback(feedback: list[Part], keys: tuple[int, ...]) -> Part | None:
    """The rationale of a question that has only feedback on its options."""
    parts = [feedback[key] for key in keys if key < len(feedback) and feedback[key][0]]
    return joined(parts, len(parts) - 1) if parts else None


def questions_of(source: BankText, entries: list[RawQuestion]) -> tuple[Question, ...]:
    """An entry that cannot be read is noted in the source."""
    entries = [_completed(entry) for entry in entries]
    if source.options.keys_from is not None:
        entries = [replace(entry, base=source.options.keys_from) for entry in entries]
    base, questions = _shown_base(source, entries), []
    for position, entry in enumerate(entries, 1):
        id_ = entry.id or str(position)
        try:
            keys = keys_of(source, entry, base)
        except Unreadable as problem:
            source.pass_over(problem, id_)
            continue
        questions.append(
            Question(
                id=id_,
                line=source.line(entry.start),
                end_line=source.line(max(entry.start, entry.end - 1)),
                stem=one_line(entry.stem),
                options=tuple(entry.options),
                keys=keys,
                rationale=one_line(entry.rationale),
                labels=labels_in(entry.heading, entry.stem, entry.rationale),
                slot=entry.slot,
                nothing_to_cite=NOTHING_TO_CITE in f"{entry.heading} {entry.rationale}",
                feedback=entry.feedback if any(entry.feedback) else (),
            )
        )
    return tuple(questions)


def _completed(entry: RawQuestion) -> RawQuestion:
    """With the options that a true-or-false item leaves out, and each key by itself."""
    entry = _unlettered(entry)
    truth = len(entry.keys) == 1 and _TRUTH.get(entry.keys[0].text.casefold().rstrip("."))
    if truth and not entry.options:
        return replace(entry, options=["True", "False"], keys=[Key(truth, entry.keys[0].at)])
    return replace(entry, keys=[part for key in entry.keys for part in _parts(key, entry.options)])


def _unlettered(entry: RawQuestion) -> RawQuestion:
    """Options that begin `A. `, `B. ` and so on lose those letters, which are no part of them."""
    found = [_LETTER_AND_TEXT.fullmatch(option) for option in entry.options]
    texts = [m[2] for n, m in enumerate(found) if m and m[1].lower() == chr(ord("a") + n)]
    if len(texts) < max(len(found), 2):
        return entry
    keys = [replace(key, text=_TWO_LETTERS.sub("", key.text)) for key in entry.keys]
    return replace(entry, options=texts, keys=keys)


def keys_of(source: BankText, entry: RawQuestion, base: int | None = None) -> tuple[int, ...]:
    _check(source, entry)
    base = base if entry.base is None else entry.base
    found = {_position(source, entry, key, base) for key in entry.keys}
    if found and entry.marked and found != set(entry.marked):
        raise source.error(
            entry.keys[0].at, "the key disagrees with the option marked as correct. Change one."
        )
    return tuple(sorted(found or entry.marked))


def _check(source: BankText, entry: RawQuestion) -> None:
    if entry.problem:
        raise entry.problem
    if not entry.stem.strip():
        problem = "has no text. Put it under `question` or `stem`, or above its options."
    elif len(entry.options) < 2:
        problem = "has fewer than two options. Only multiple-choice questions can be read."
    elif not entry.keys and not entry.marked:
        problem = "has no key. Give the correct option's letter or text as its `answer`."
    else:
        return
    raise source.error(entry.start, f"this question {problem}")


def by_text(text: str, options: list[str]) -> list[int]:
    def loose(words: str) -> str:
        return words.translate(_PLAIN).casefold().rstrip(".")

    return [i for i, option in enumerate(options) if option == text] or [
        i for i, option in enumerate(options) if loose(option) == loose(text)
    ]


def _parts(key: Key, options: list[str]) -> list[Key]:
    """`A, C` is two keys, unless an option reads so."""
    if by_text(key.text, options):
        return [key]
    if key.text and _LETTERS.fullmatch(key.text):
        return [Key(letter, key.at) for letter in key.text]
    for parts in (_SEPARATOR.split(key.text.strip("[]")), re.split(r" ?[|;] ?", key.text)):
        parts = [part for part in parts if part]
        if parts and all(
            _LETTER.fullmatch(p) or _NUMBER.fullmatch(p) or by_text(p, options) for p in parts
        ):
            return [Key(part, key.at, key.quoted) for part in parts]
    return [key]


def _shown_base(source: BankText, entries: list[RawQuestion]) -> int | None:
    """A key of 0 shows that a bank counts from 0, and the last option's number, from 1."""
    shown: dict[int, Key] = {}
    from_zero: dict[int, Key] = {}
    for entry in entries:
        for key in entry.keys if len(entry.options) > 1 and entry.base != 1 else ():
            number = _NUMBER.fullmatch(key.text)
            if number and not by_text(key.text, entry.options):
                seen = shown if entry.base is None else from_zero
                if int(number[1]) in (0, len(entry.options)):
                    seen.setdefault(min(1, int(number[1])), key)
    if set(from_zero) == {1} and source.options.keys_from is None:  # every other key is in doubt
        raise source.error(
            from_zero[1].at,
            f"the key {from_zero[1].text!r} names none of the {from_zero[1].text} options, "
            "counted from 0. If this bank counts from 1, give --keys-from 1, else --keys-from 0.",
        )
    if len(shown) == 2:
        raise source.error(
            shown[1].at,
            f"the key {shown[1].text} counts from 1, but the key 0 at line "
            f"{source.line(shown[0].at)} counts from 0. Write the keys as letters.",
        )
    return next(iter(shown), None)


def _position(source: BankText, entry: RawQuestion, key: Key, base: int | None) -> int:
    count, named = len(entry.options), by_text(key.text, entry.options)
    counted: list[int] = []
    if number := _NUMBER.fullmatch(key.text):
        counted = [int(number[1]) - first for first in ((0, 1) if base is None else (base,))]
    elif letter := _LETTER.fullmatch(key.text):
        counted = [ord(letter[1].lower()) - ord("a")]
    elif not named and (both := _LETTER_AND_TEXT.fullmatch(key.text)):
        index = ord(both[1].lower()) - ord("a")
        counted = [index] if index in by_text(both[2], entry.options) else []
    counted = [index for index in counted if 0 <= index < count]
    if number and named and key.quoted:
        counted = []
    elif number and counted and entry.base is not None:
        named = []
    readings = {*named, *counted}
    if len(readings) == 1:
        return readings.pop()
    if not readings:
        counting = f", counted from {base}" if number and base is not None else ""
        problem = (
            f"names none of the {count} options{counting}. Give an option's letter or exact text."
        )
    elif not named:
        problem = "may count from 0 or from 1. Write the keys as letters, or give --keys-from."
    else:
        letters = " or ".join(chr(ord("A") + index) for index in sorted(readings))
        problem = f"may mean option {letters}. Write it with its letter and text, as in `B) text`."
    raise source.error(key.at, f"the key {key.text[:80]!r} {problem}")
