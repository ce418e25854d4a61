"""What a question says, as the ranker reads it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mcpprobe.exam.mentions import without_citations
from mcpprobe.exam.phrases import passage, plain_dashes
from mcpprobe.exam.stems import asking_sentence, sentences
from mcpprobe.exam.suggest.index import index, weighted
from mcpprobe.exam.suggest.words import Features, features
from mcpprobe.spec.revisions import PROTOCOL

# A rationale also discusses the wrong options, so it counts for less.
_RATIONALE, _KEY = 0.45, 1.1
# What a question is after when it names something that its revision no longer has.
_OUTDATED, _IMPLIED = "removed, retired, ignored", 0.7
_REVISION = re.compile("|".join(PROTOCOL))

# "What must a compliant client do?", but not "What does the client get?", which asks for a reply.
_DUTY = (
    r"(?i)\b(?:must|should|does|do|may|can|is)\s+(?:an?|the|its|each|this)\s+(?:[\w-]+\s+){{0,2}}?"
    r"{0}\b(?!\s+(?:get|see|receive|expect|observe|find|learn|know|tell))"
    r"|\b{0}s?\s+(?:must|should|has to|have to|needs? to)\b"
)
_ITS_DUTY = re.compile(r"(?i)\b(?:must|should|does|may|can) it\b")
_OWN_MISTAKE = re.compile(r"(?i)\bwrong with (?:this|the|that) (?:retry|request|client)\b")
_CONCEPTUAL = re.compile(
    r"(?i)\b(?:used for|useful|purpose|meant by|role of|benefit|advantage|helps?|improve|important"
    r"|best describes?|practical|use cases?|example (?:of|scenario)"
    r"|\Awhat (?:is|are) \S+(?: \S+){0,3}\?"
    r"|difference between|approach|\battack\b|vulnerabilit|scenario described"
    r"|\Awhat does (?:\S+ ){1,4}mean)"
)
# The wire shows neither a library's functions, options and decorators nor a course's own example.
_OF_A_LIBRARY = re.compile(
    r"\b[\w.]{4,}\((?:\)|\w+[,=)])|\w ?= ?(?:True|False)\b|(?<!\w)@\w+\.\w|(?i:fastmcp)"
    r"|\bthis (?:capstone|lesson|session|course|tutorial|design)\b(?!.s\b)"
    r"|(?i:\bhow do you (?:implement|configure)|\bin the [\w -]{1,30} implementation\b)"
    r"|[A-Z]\w+ class\b|\bUI pattern"
)


@dataclass(frozen=True)
class Reading:
    asked: Features  # the stem and the keys
    query: dict[str, float]
    named: tuple[str, ...]  # the revisions that its stem names, the likeliest subject first
    mentioned: tuple[str, ...]  # those that only its keys or its rationale name
    possible: tuple[str, ...]  # the revisions that have all of its methods, headers and codes
    about_client: bool | None  # whether it asks what the client does or the server; None if unclear
    conceptual: bool  # it asks what something is, or is good for
    of_a_library: bool
    only_of_the_web: bool


def read(stem: str, keys: Sequence[str], rationale: str) -> Reading:
    rationale = without_citations(rationale)
    text = "\n".join([stem, *keys])
    asked = features(text)
    query = weighted(features(rationale), _RATIONALE) | weighted(asked, 1)
    for feature in weighted(features("\n".join(keys)), 1):
        query[feature] = query.get(feature, 1) * _KEY
    terms = passage(text).features
    possible = tuple(r for r in PROTOCOL if all(r in term.revisions for term in terms))
    for name in sorted(asked.names):
        # A field such as `resultType` dates a question too: the claims that name it tell how.
        possible = tuple(r for r in possible if r in index().revisions_with(name)) or possible
    fields = [name for name in asked.names if not name.isupper()]
    named = _revisions(stem)
    mentioned = _revisions(" ".join(keys)) + _revisions(rationale)
    if named and any(named[0] > term.revisions[-1] for term in terms):
        query = weighted(features(_OUTDATED), _IMPLIED) | query
    # After a scenario, "What is the fix?" asks for no definition.
    asked_of = asking_sentence(stem) if len(sentences(stem)) == 1 else f" {asking_sentence(stem)}"
    of_mcp = asked.of_mcp or named or "MCP" in rationale or any(map(index().knows, fields))
    return Reading(
        asked,
        query,
        named,
        mentioned,
        possible or PROTOCOL,
        _about_client(stem),
        bool(_CONCEPTUAL.search(asked_of)),
        bool(_OF_A_LIBRARY.search(text)),
        asked.of_the_web and not of_mcp,
    )


def _about_client(stem: str) -> bool | None:
    asking = [part for part in re.split(r"(?<=[.?!])\s+", stem) if "?" in part] or [stem]
    client, server = (re.search(_DUTY.format(side), asking[0]) for side in ("client", "server"))
    if client or _OWN_MISTAKE.search(asking[0]):
        return True
    if _ITS_DUTY.search(asking[0]) and (first := re.search(r"(?i)\b(client|server)", stem)):
        return first[1].lower() == "client"
    return False if server else None


def _revisions(text: str) -> tuple[str, ...]:
    """A text that names two is taken to be about what the later one does with the earlier."""
    return tuple(sorted(set(_REVISION.findall(plain_dashes(text))), reverse=True))
