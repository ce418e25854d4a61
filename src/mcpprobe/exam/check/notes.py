"""The claims that a file makes outside its questions."""

import re
from collections.abc import Iterator

from mcpprobe.exam.banks import Bank
from mcpprobe.exam.banks.source import LINE_END
from mcpprobe.exam.check.freshness import Inspector
from mcpprobe.exam.check.model import CheckedItem, ExamFinding
from mcpprobe.exam.check.revisions import candidate_findings, candidate_revision
from mcpprobe.exam.citations import Citation
from mcpprobe.exam.mentions import loose_mentions, without_citations
from mcpprobe.exam.suggest import suggest

_LABEL = re.compile(r"\[RC\\?\](?!\()")
_NEW_PASSAGE = re.compile(r"[\s>]*(?:$|(?:[-*+•]|\d+[.)])\s|\||#{2,})")
_URL = re.compile(r"https?://\S+")


def check_notes(bank: Bank, inspector: Inspector) -> list[CheckedItem]:
    items: dict[int, CheckedItem] = {}
    verified: dict[int, list[Citation]] = {}

    def item_at(line: int) -> CheckedItem:
        return items.setdefault(line, CheckedItem(str(bank.path), None, line))

    for line, mention in loose_mentions(bank):
        citation, findings = inspector.inspect(mention)
        item_at(line).records.append(mention.id)
        item_at(line).note(findings)
        verified.setdefault(line, []).extend([citation] if citation else [])

    texts = LINE_END.split(bank.text)
    asked = {line for q in bank.questions for line in range(q.line, q.end_line + 1)}
    for passage in _passages(texts, asked):
        labelled = [line for line in passage if _LABEL.search(texts[line - 1])]
        if not labelled:
            continue
        text = _URL.sub("", without_citations("\n".join(texts[line - 1] for line in passage)))
        if cited := [line for line in passage if line in verified]:
            citations = [citation for line in cited for citation in verified[line]]
            item_at(cited[0]).note(candidate_findings(text, citations))
            continue
        revision = candidate_revision(text)
        suggestions = [s for s in suggest(f"In {revision}: {text}") if s.revision == revision]
        probes = ", ".join(f"{found.probe} at {found.revision}" for found in suggestions)
        advice = f"Probes that may bear on it: {probes}." if probes else "No probe bears on it."
        for line in labelled:
            item_at(line).suggestions = suggestions
            item_at(line).note(
                [ExamFinding("rc-uncited", f"This [RC] line cites nothing. {advice}")]
            )
    return [items[line] for line in sorted(items)]


def _passages(texts: list[str], skipped: set[int]) -> Iterator[list[int]]:
    """The line numbers of each paragraph, list item and table row."""
    passage: list[int] = []
    for line, text in enumerate(texts, 1):
        if line in skipped or _NEW_PASSAGE.match(text):
            yield passage
            passage = []
        if line not in skipped and text.strip():
            passage.append(line)
    yield passage
