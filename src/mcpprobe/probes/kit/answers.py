"""Which answers conform to a probe's rule, as data that an exam's key can be held against."""

import re
from dataclasses import dataclass, fields
from http import HTTPStatus
from typing import Literal, get_args

# Alternatives with `|` between them. Inflection and letter case do not matter.
Words = str
Actor = Literal["server", "client", "authorization server"]
Outcome = Literal[
    "served",  # as any other request is, so a refusal is at odds with the rule
    "ignored",
    "empty",  # a result with nothing in it
    "refused",  # in any way
    "error",  # a JSON-RPC error
    "tool-error",  # a result with isError
    "input-required",
    "task",
]

_WORDS = re.compile(r"[^|\s]+(?: [^|\s]+)*(?:\|[^|\s]+(?: [^|\s]+)*)*")


_STATUSES = frozenset(HTTPStatus)


@dataclass(frozen=True)
class Answers:
    """Two probes with the same situation judge the same thing, perhaps at different revisions."""

    # The situation. It has each of `about`, one of the flaws if any is given, and no `unless`.
    about: Words | tuple[Words, ...] = ()
    missing: Words = ""
    unknown: Words = ""
    invalid: Words = ""
    mismatched: Words = ""
    undeclared: Words = ""
    unless: Words = ""

    # What conforms in it.
    outcome: Outcome | None = None  # by default, what `codes` and `statuses` imply
    codes: tuple[int, ...] = ()
    any_code: bool = False  # `codes` is only the specification's example
    statuses: tuple[int, ...] = ()
    any_error_status: bool = False
    names: Words = ""  # fields, headers, methods and values, spelt as on the wire
    says: Words = ""  # streams and conduct that conform
    never: Words = ""  # names, streams and conduct that do not
    actor: Actor | None = None  # by default, the side that the probe judges

    def __post_init__(self) -> None:
        texts = [getattr(self, field.name) for field in fields(self) if field.type is Words]
        right = {*self.names.split("|"), *self.says.split("|")} - {""}
        mistakes = {
            "describe no situation": not (self.topics or self.flaws),
            "have an empty or padded alternative": not all(
                map(_WORDS.fullmatch, [*self.topics, *filter(None, texts)])
            ),
            "name nothing that conforms": not (
                right or self.never or self.outcome or self.codes or self.statuses
            ),
            "have the same words on both sides": right & set(self.never.split("|")),
            "have a code outside JSON-RPC's range": any(
                not -32768 <= code <= -32000 for code in self.codes
            ),
            "have an unknown HTTP status": set(self.statuses) - _STATUSES,
            "have an unknown outcome": self.outcome not in (None, *get_args(Outcome)),
            "have an unknown actor": self.actor not in (None, *get_args(Actor)),
        }
        if found := [mistake for mistake, applies in mistakes.items() if applies]:
            raise ValueError(f"these answers {found[0]}: {self}")

    @property
    def topics(self) -> tuple[Words, ...]:
        return (self.about,) if isinstance(self.about, str) else self.about

    @property
    def flaws(self) -> tuple[tuple[str, Words], ...]:
        """Each thing that may be wrong with the request, and what it is wrong with."""
        kinds = ("missing", "unknown", "invalid", "mismatched", "undeclared")
        return tuple((kind, things) for kind in kinds if (things := getattr(self, kind)))

    @property
    def situation(self) -> tuple[object, ...]:
        return self.topics, self.flaws


# Servers and clients have the same duty to use only the capabilities that were declared.
ONLY_DECLARED = Answers(
    "client|server",
    undeclared="capability|sampling|roots|elicitation",
    says="not send|not use|not ask|only negotiated|only declared",
    never="anyway",
)
