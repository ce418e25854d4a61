"""Turning keys, however they are written, into positions."""

import re
from dataclasses import dataclass

from mcpprobe.exam.banks.model import NOTHING_TO_CITE, Question, Slot, labels_in, one_line
from mcpprobe.exam.banks.source import Source

_NUMBER = re.compile(r"(\d{1,3})(?:\.0+)?")
_LETTER = re.compile(r"(?:(?:option|choice)[ _]?)?\(?([a-z])[.):]?", re.I)
_LETTER_AND_TEXT = re.compile(r"\(?([a-z])[.):] (.+)", re.I)
_SEPARATOR = re.compile(r" ?(?:[,;|&]|(?<!n)/|\band\b) ?", re.I)
# Markup, and the quotes and dashes that an editor may have curled in only one of two copies.
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---", "`*")


@dataclass(frozen=True)
class Key:
    text: str
    at: int
    quoted: bool = False  # a string for certain, even if it holds digits


@dataclass(frozen=True)
class Entry:
    """A question whose keys are still as written."""

    id: str
    start: int
    end: int
    stem: str
    options: list[str]
    keys: list[Key]
    rationale: str
    slot: Slot | None
    marked: tuple[int, ...] = ()  # options that are themselves marked as correct
    base: int | None = None  # the first option's number, where the format settles it
    heading: str = ""


def questions_of(source: Source, entries: list[Entry]) -> tuple[Question, ...]:
    for entry in entries:
        _check(source, entry)
    split = [[part for key in e.keys for part in _parts(key, e.options)] for e in entries]
    base = _shown_base(source, entries, split)
    questions = []
    for position, (entry, keys) in enumerate(zip(entries, split, strict=True), 1):
        own_base = base if entry.base is None else entry.base
        found = {_position(source, entry, key, own_base) for key in keys}
        if found and entry.marked and found != set(entry.marked):
            raise source.error(
                keys[0].at, "the key disagrees with the option marked as correct. Change one."
            )
        questions.append(
            Question(
                id=entry.id or str(position),
                line=source.line(entry.start),
                end_line=source.line(max(entry.start, entry.end - 1)),
                stem=one_line(entry.stem),
                options=tuple(entry.options),
                keys=tuple(sorted(found or entry.marked)),
                rationale=one_line(entry.rationale),
                labels=labels_in(entry.heading, entry.stem, entry.rationale),
                slot=entry.slot,
                nothing_to_cite=NOTHING_TO_CITE in f"{entry.heading} {entry.rationale}",
            )
        )
    return tuple(questions)


def _check(source: Source, entry: Entry) -> None:
    if not entry.stem.strip():
        problem = "has no text. Put it under `question` or `stem`, or above its options."
    elif len(entry.options) < 2:
        problem = "has fewer than two options. Only multiple-choice questions can be read."
    elif not entry.keys and not entry.marked:
        problem = "has no key. Give the correct option's letter or text as its `answer`."
    else:
        return
    raise source.error(entry.start, f"this question {problem}")


def _by_text(text: str, options: list[str]) -> list[int]:
    def loose(words: str) -> str:
        return words.translate(_PLAIN).casefold().rstrip(".")

    return [i for i, option in enumerate(options) if option == text] or [
        i for i, option in enumerate(options) if loose(option) == loose(text)
    ]


def _parts(key: Key, options: list[str]) -> list[Key]:
    """`A, C` is two keys, unless an option reads so."""
    if _by_text(key.text, options):
        return [key]
    for parts in (_SEPARATOR.split(key.text.strip("[]")), re.split(r" ?[|;] ?", key.text)):
        parts = [part for part in parts if part]
        if parts and all(
            _LETTER.fullmatch(p) or _NUMBER.fullmatch(p) or _by_text(p, options) for p in parts
        ):
            return [Key(part, key.at, key.quoted) for part in parts]
    return [key]


def _shown_base(source: Source, entries: list[Entry], split: list[list[Key]]) -> int | None:
    """A key of 0 shows that a bank counts from 0, and the last option's number, from 1."""
    shown: dict[int, Key] = {}
    for entry, keys in zip(entries, split, strict=True):
        for key in keys:
            number = _NUMBER.fullmatch(key.text)
            if entry.base is None and number and not _by_text(key.text, entry.options):
                if int(number[1]) == 0:
                    shown.setdefault(0, key)
                elif int(number[1]) == len(entry.options):
                    shown.setdefault(1, key)
    if len(shown) == 2:
        raise source.error(
            shown[1].at,
            f"the key {shown[1].text} counts from 1, but the key 0 at line "
            f"{source.line(shown[0].at)} counts from 0. Write the keys as letters.",
        )
    return next(iter(shown), None)


def _position(source: Source, entry: Entry, key: Key, base: int | None) -> int:
    count, named = len(entry.options), _by_text(key.text, entry.options)
    counted: list[int] = []
    if number := _NUMBER.fullmatch(key.text):
        counted = [int(number[1]) - first for first in ((0, 1) if base is None else (base,))]
    elif letter := _LETTER.fullmatch(key.text):
        counted = [ord(letter[1].lower()) - ord("a")]
    elif not named and (both := _LETTER_AND_TEXT.fullmatch(key.text)):
        index = ord(both[1].lower()) - ord("a")
        counted = [index] if index in _by_text(both[2], entry.options) else []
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
        problem = (
            "may count from 0 or from 1. Write the keys as letters, or name them "
            "`answer_index` (from 0) or `answer_number` (from 1)."
        )
    else:
        letters = " or ".join(chr(ord("A") + index) for index in sorted(readings))
        problem = f"may mean option {letters}. Write it with its letter and text, as in `B) text`."
    raise source.error(key.at, f"the key {key.text[:80]!r} {problem}")
