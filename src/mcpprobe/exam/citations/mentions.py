"""Finding citations again in a rationale or in study notes, and what is stated beside each."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from mcpprobe.evidence.models import Record
from mcpprobe.exam.banks import Bank
from mcpprobe.exam.banks.model import BankText
from mcpprobe.spec.revisions import TRACKED
from mcpprobe.spec.terms import Status

# Loose, so that a token that an editor wrapped is still read, and a mangled one is reported.
_TOKEN = re.compile(r"\\?\[mcpprobe:(?!RECORD-ID\]) ?((?:[\w-]|(?<=-)\s+)*)(?:\\?\])?")
_START = re.compile(r"On [^\s,]+, mcpprobe (?:sent|probed|watched) ")
_SHORT = re.compile(
    r"In MCP (\S+), (?:(?!In MCP ).)* \((?:optional|a [A-Z]+), tested ([^\s,)]+)[^()]*\)\.\Z"
)
# A server's name has no comma, semicolon or bracket, so it cannot imitate these.
_DATE = re.compile(r"^On ([^\s,]+), mcpprobe ")
_REVISION = re.compile(r"\) over [\w +]+? at revision (\S+)")
_OUTCOME = re.compile(r"; probe \[?([^\s\]]+)\S* recorded (\w+)")
_TARGET = re.compile(r"mcpprobe (?:sent .*? to|probed|watched) (.+?) \(")

_REPORTS = re.compile(r"(?i)\b(?:observed|recorded|checked|tested|seen|mcpprobe)")
_CONTRAST = re.compile(r"[,;]? \b(?:but|whereas|though|although) ")
_SENTENCE_END = re.compile(r"(?<!\.\.)[.!?][\"')`*]* (?=\S)")
_ANY_DATE = re.compile(r"(?<![\d-])\d{4}-\d\d-\d\d(?![\d-])")
_ANY_STATUS = re.compile(rf"(?<![A-Z_])(?:{'|'.join(Status)})(?![A-Z_])")
_MARGIN = re.compile(r"(?:\r\n|\r|\n)[ \t>#]*|\\n")
_PASSAGE_START = re.compile(r"\n[ \t>]*(?:\r?\n|(?:[-*+•]|\d+[.)]) |\|)|\": *\"|\", *\"")
_LONGEST = 2000


@dataclass(frozen=True)
class Mention:
    id: str
    token: str  # as it is written
    passage: str  # the sentence that holds the token, up to the token's end, on one line
    ours: bool  # mcpprobe wrote that sentence, so it may replace it
    offset: int
    short: bool = False  # it is ours, in the style for learners

    @property
    def subject(self) -> tuple[str, str] | None:
        """The probe and the revision that the sentence names."""
        outcome, revision = _OUTCOME.search(self._words), _REVISION.search(self._words)
        return (outcome[1], revision[1]) if self.ours and outcome and revision else None

    @property
    def target(self) -> str | None:
        """As mcpprobe's sentence names it."""
        named = _TARGET.search(self._words) if self.ours else None
        return named[1].replace("- ", "-") if named else None

    def misstatement(self, record: Record) -> str | None:
        """Tells of a date, a revision or a status that is stated and is not the record's."""
        actual = (record.observed_at[:10], record.revision, record.status.value)
        wrong = [
            f"the {name} beside the token is {stated[-1]}, and the record's is {value}"
            for name, stated, value in zip(
                ("date", "revision", "status"), self._stated(), actual, strict=True
            )
            if stated and value not in stated
        ]
        return (
            f"In the citation of {record.id}, {'; '.join(wrong)}. Cite it again." if wrong else None
        )

    @property
    def _words(self) -> str:
        return re.sub(r"[\\*`]", "", self.passage.removesuffix(self.token))

    def _stated(self) -> tuple[list[str], list[str], list[str]]:
        words = self._words
        if self.short and (short := _SHORT.search(words.rstrip())):
            return [short[2]], [short[1]], []
        reports = [c for c in _CONTRAST.split(words) if _REPORTS.search(c) or _ANY_STATUS.search(c)]
        if reports and not self.ours:
            words = " ".join(reports)
        dates = _ANY_DATE.findall(words)
        days = [date for date in dates if date not in TRACKED]
        revisions = [date for date in dates if date in TRACKED]
        statuses = _ANY_STATUS.findall(words)
        if self.ours:
            outcome = _OUTCOME.search(words)
            return (
                _DATE.findall(words),
                _REVISION.findall(words) or revisions,
                [outcome[2]] if outcome else statuses,
            )
        if reports:
            return days and dates, revisions and dates, statuses
        # The author's own claim, as in "batches went in 2025-06-18", does not describe the record.
        return [], re.findall(r"\bat revision (\d{4}-\d\d-\d\d)", words), []


def mentions_in(text: str) -> list[Mention]:
    found, after = [], 0
    for match in _TOKEN.finditer(text):
        before = text[max(after, match.start() - _LONGEST) : match.start()]
        before = _MARGIN.sub(" ", _PASSAGE_START.split(before)[-1])
        token = " ".join(match[0].split())
        lead = " ".join(before.split())
        lead = _SENTENCE_END.split(lead)[-1]
        short = _SHORT.search(lead)
        starts = [short] if short else list(_START.finditer(lead))
        if starts:
            lead = lead[starts[-1].start() :]
        gap = " " if lead and before[-1].isspace() else ""
        id_ = "".join(match[1].split())
        passage = lead + gap + token
        found.append(Mention(id_, token, passage, bool(starts), match.start(), bool(short)))
        after = match.end()
    return found


def without_citations(text: str) -> str:
    """The author's own words, on one line."""
    plain = " ".join(_MARGIN.sub(" ", text).split())
    for mention in mentions_in(text):
        plain = plain.replace(mention.passage if mention.ours else mention.token, "", 1)
    return " ".join(plain.split())


def loose_mentions(bank: Bank) -> Iterator[tuple[int, Mention]]:
    """Each citation outside the rationales, with its line."""
    slots = sorted((q.slot.start, q.slot.end) for q in bank.questions if q.slot)
    source = BankText(bank.path, bank.text)
    for mention in mentions_in(bank.text):
        place = bisect_right(slots, (mention.offset, len(bank.text))) - 1
        if place < 0 or mention.offset >= slots[place][1]:
            yield source.line(mention.offset), mention
