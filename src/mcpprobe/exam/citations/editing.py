"""Putting a citation into a bank, and moving citations to the newest records."""

from dataclasses import dataclass
from enum import StrEnum

from mcpprobe.errors import DamagedEvidence, UsageError
from mcpprobe.evidence.store.runs import MissingRecord
from mcpprobe.exam.banks import Bank, edit_rationale, replace_text
from mcpprobe.exam.citations.mentions import Mention, loose_mentions, mentions_in
from mcpprobe.exam.citations.sentence import outcome, token
from mcpprobe.exam.citations.sources import Citation, Sources, series_of


class RefreshOutcome(StrEnum):
    CURRENT = "current"
    MOVED = "moved"
    CHANGED = "changed"
    BROKEN = "broken"


@dataclass(frozen=True)
class RefreshedCitation:
    """What `refresh` did about one citation. `question` is None in study notes."""

    question: str | None
    line: int
    action: RefreshOutcome
    record: str
    newest: Citation | None
    message: str

    @property
    def needs_author(self) -> bool:
        return self.action in (RefreshOutcome.CHANGED, RefreshOutcome.BROKEN)


@dataclass(frozen=True)
class Refreshed:
    before: Bank
    after: Bank
    steps: list[RefreshedCitation]


def cite(bank: Bank, question_id: str, citation: Citation, sources: Sources) -> tuple[Bank, int]:
    """The edited bank, and how many citations of the same probe and revision were replaced."""
    subject = citation.record.probe, citation.record.revision
    mentions = mentions_in(bank.question(question_id).rationale)
    earlier = [mention for mention in mentions if subject_of(mention, sources) == subject]
    kept = next((mention for mention in reversed(earlier) if mention.ours), None)
    for mention in earlier:
        if mention is not kept:
            bank = _without(bank, question_id, mention)
    replacing = kept.passage if kept else None
    return edit_rationale(bank, question_id, citation.sentence, replacing), len(earlier)


def _without(bank: Bank, question_id: str, mention: Mention) -> Bank:
    """An author's own sentence keeps its words, and is closed if the token was its end."""
    if mention.ours:
        return edit_rationale(bank, question_id, "", mention.passage)
    lead = mention.passage.removesuffix(mention.token).rstrip()
    if lead[-1:].isalnum() and bank.question(question_id).rationale.endswith(mention.token):
        return edit_rationale(bank, question_id, f"{lead}.", mention.passage)
    return edit_rationale(bank, question_id, "", mention.token)


def subject_of(mention: Mention, sources: Sources) -> tuple[str, str] | None:
    try:
        record = sources.find(mention.id).record
    except (MissingRecord, DamagedEvidence):
        return mention.subject
    return record.probe, record.revision


def refresh(bank: Bank, sources: Sources, accept: bool = False) -> Refreshed:
    """Nothing is written. With `accept`, a citation moves even where the observation changed."""
    places: list[tuple[str | None, int, Mention]] = [
        *((q.id, q.line, mention) for q in bank.questions for mention in mentions_in(q.rationale)),
        *((None, line, mention) for line, mention in loose_mentions(bank)),
    ]
    edited, steps = bank, []
    for question, line, mention in sorted(places, key=lambda place: place[1]):
        action, newest, message, new = _decide(mention, sources, accept)
        if new is not None:
            try:
                edited = _replaced(edited, question, mention.passage, new)
            except UsageError as error:
                action, message = RefreshOutcome.BROKEN, str(error)
        steps.append(RefreshedCitation(question, line, action, mention.id, newest, message))
    return Refreshed(bank, edited, steps)


def _replaced(bank: Bank, question: str | None, old: str, new: str) -> Bank:
    if question is None:
        return replace_text(bank, old, new)
    return edit_rationale(bank, question, new, old)


def _decide(
    mention: Mention, sources: Sources, accept: bool
) -> tuple[RefreshOutcome, Citation | None, str, str | None]:
    """The action, the newest record, the reason, and the passage to write if any."""
    try:
        cited = sources.by_id(mention.id)
        newest = sources.newest(cited)
    except (UsageError, DamagedEvidence) as error:
        return RefreshOutcome.BROKEN, None, str(error), None
    if message := mention.misstatement(cited.record):
        return RefreshOutcome.BROKEN, None, message, None
    probe = cited.record.probe
    if accept and (renewed := _by_todays_probe(cited, sources)):
        message = f"{probe} has changed, and moves to a record of {renewed.date}."
        message = change(cited, renewed) if renewed.differs_from(cited) else message
        return RefreshOutcome.MOVED, renewed, message, _reworded(mention, cited, renewed)
    if newest.id == cited.id:
        return (
            RefreshOutcome.CURRENT,
            newest,
            f"{probe} has no newer record than {cited.date}.",
            None,
        )
    if not newest.differs_from(cited):
        message = f"{probe} moves to a newer record, of {newest.date}."
    elif accept:
        message = change(cited, newest)
    else:
        advice = "Review the text, then take the new record with --accept."
        return RefreshOutcome.CHANGED, newest, f"{change(cited, newest)} {advice}", None
    return RefreshOutcome.MOVED, newest, message, _reworded(mention, cited, newest)


def _by_todays_probe(cited: Citation, sources: Sources) -> Citation | None:
    """The same target's record, if the probe has had a new version since."""
    record = cited.record
    return next(
        (
            other
            for other in sources.all(record.probe, record.revision)
            if other.record.probe_version != record.probe_version
            and series_of(other.subject) == series_of(cited.subject)
        ),
        None,
    )


def change(cited: Citation, newest: Citation) -> str:
    return (
        f"The observation changed: {cited.record.probe} on {cited.subject.name} was "
        f"{outcome(cited.record)} on {cited.date}, and is {outcome(newest.record)} in the newest "
        f"record, {newest.id} of {newest.date}."
    )


def _reworded(mention: Mention, cited: Citation, newest: Citation) -> str:
    """An author's own sentence keeps its words."""
    if mention.ours:
        return newest.worded(mention.short)
    lead = mention.passage.removesuffix(mention.token)
    if cited.date != cited.record.revision:
        lead = lead.replace(cited.date, newest.date)
    return lead.replace(cited.record.status, newest.record.status) + token(newest.id)
