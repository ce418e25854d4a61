"""The suggestions for a whole bank, each with the evidence that there is for it."""

from dataclasses import dataclass

from mcpprobe.exam.banks import Bank, Question
from mcpprobe.exam.citations.editing import subject_of
from mcpprobe.exam.citations.mentions import mentions_in
from mcpprobe.exam.citations.refusals import run_command
from mcpprobe.exam.citations.sources import Citation, Sources
from mcpprobe.exam.suggest.ranking import Suggestion, suggest


@dataclass(frozen=True)
class Lead:
    suggestion: Suggestion
    evidence: Citation | None  # the record that `exam cite` would choose
    observe: str | None  # without one, the command that would make one
    cited: bool  # the rationale already cites this probe at this revision


@dataclass(frozen=True)
class Advice:
    question: Question
    leads: list[Lead]


def advise(bank: Bank, sources: Sources, revision: str | None = None) -> list[Advice]:
    """`revision` is the one that the bank teaches."""
    return [Advice(question, _leads(question, sources, revision)) for question in bank.questions]


def _leads(question: Question, sources: Sources, revision: str | None) -> list[Lead]:
    if question.nothing_to_cite:
        return []
    keys = [question.options[index] for index in question.keys]
    cited = {subject_of(mention, sources) for mention in mentions_in(question.rationale)}
    leads = []
    for found in suggest(question.stem, keys, question.rationale, revision):
        subject = found.probe, found.revision
        evidence = sources.observed(*subject)
        observe = None if evidence else run_command(sources.root, *subject)
        leads.append(Lead(found, evidence, observe, subject in cited))
    return leads
