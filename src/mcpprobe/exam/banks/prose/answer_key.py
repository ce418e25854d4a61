"""An answer key further down the page: a list or a table of the keys to earlier questions."""

import re
from collections.abc import Sequence
from dataclasses import replace

from mcpprobe.exam.banks import field_names as names
from mcpprobe.exam.banks.keys import Key, Part, RawQuestion, joined
from mcpprobe.exam.banks.model import Slot, StringStyle
from mcpprobe.exam.banks.prose.answers import Answer, AnswerReader, split_answer
from mcpprobe.exam.banks.prose.layout import Page, Span, plain_id
from mcpprobe.exam.banks.prose.lines import LineKind
from mcpprobe.exam.banks.tables import Header, Row

_KEY_PAIR = re.compile(r"(?<![\w.])[Qq]?(\d{1,4})\s?[-.:)=\u2013]\s?\**([A-Ja-j])\b")


class AnswerKey:
    """Fills in the keys of the questions in `found` that have none."""

    def __init__(self, page: Page, found: list[RawQuestion]) -> None:
        self.source, self.lines, self.found = page.source, page.lines, found
        self.keyless: dict[str, list[int]] = {}  # positions in `found`, by id
        self.answers = AnswerReader(page, self.keyless)

    def expect(self, position: int) -> None:
        """Notes that this question has no key yet. Without an id, it goes by its number."""
        id_ = plain_id(self.found[position].id or str(position + 1))
        self.keyless.setdefault(id_, []).append(position)

    def read_listed(self, at: int) -> Span | None:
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
                if (n := self._take_waiting(id_)) is not None:
                    self.found[n] = replace(self.found[n], keys=[Key(letter, line.start)])
            return Span(at, at + 1)
        if not line.is_numbered or plain_id(line.label) not in self.keyless:
            return None
        position = self.keyless[plain_id(line.label)][0]
        entry, stop = self.found[position], self.answers.paragraph_end(at)
        start, end = line.start + line.body, self.lines[stop - 1].end
        below = Answer(stop)
        if answer := split_answer(self.source.text[start:end], entry.options, bare=True):
            below.keys = [Key(answer[0], line.start)]
            below.passages = [(start + answer[1], end)] * (start + answer[1] < end)
        if not self.answers.read(stop, entry.options, False, below).keys:
            return None
        self._take_waiting(line.label)
        explained = self.answers.with_rationale(entry, below)
        if not explained.rationale:  # a new one goes on the key's own line
            end = self.lines[below.stop - 1].end
            explained = replace(explained, slot=Slot(StringStyle.PROSE, end, end, " - "))
        self.found[position] = explained
        return Span(at, below.stop)

    def read_table(self, header: Header, rows: Sequence[Row]) -> bool:
        """Whether it held any key. A wide table may repeat its columns side by side."""
        keys = [n for n, name in enumerate(header.names) if n and name in (*names.KEY, "a")]
        stops = [*(n - 1 for n in keys[1:]), len(header.names)]
        answered = [
            self._table_answer(row, key, stop, header)
            for key, stop in zip(keys, stops, strict=False)
            for row in rows
        ]
        return any(answered)

    def _table_answer(self, row: Row, key: int, stop: int, header: Header) -> bool:
        first = max((n + 1 for n in range(key) if header.names[n] == header.names[key]), default=0)
        if not row[key].text or (position := self._take_waiting(row[first].text)) is None:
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

    def _take_waiting(self, id: str) -> int | None:
        """The position of the first question with this id that is waiting for its key."""
        waiting = self.keyless.get(plain_id(id))
        position = waiting.pop(0) if waiting else None
        if not waiting:
            self.keyless.pop(plain_id(id), None)
        return position
