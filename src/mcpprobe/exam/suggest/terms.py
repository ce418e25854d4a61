"""The methods, headers and error codes that a text names, and the revisions that have each."""

import re
from dataclasses import dataclass
from enum import StrEnum

from mcpprobe.spec import names
from mcpprobe.spec.revisions import PROTOCOL


class Kind(StrEnum):
    METHOD = "method"
    HEADER = "header"
    ERROR_CODE = "error code"


@dataclass(frozen=True)
class Term:
    kind: Kind
    name: str  # as the specification spells it; an error code as its number
    revisions: tuple[str, ...]


def _terms(kind: Kind, *spelt: object, since: str = "", until: str = PROTOCOL[-1]) -> list[Term]:
    revisions = tuple(revision for revision in PROTOCOL if since <= revision <= until)
    return [Term(kind, str(name), revisions) for name in spelt]


_ALL = [
    *_terms(
        Kind.METHOD,
        "completion/complete",
        "notifications/cancelled",
        "notifications/message",
        "notifications/progress",
        "notifications/prompts/list_changed",
        "notifications/resources/list_changed",
        "notifications/resources/updated",
        "notifications/tools/list_changed",
        "prompts/get",
        "prompts/list",
        "resources/list",
        "resources/read",
        "resources/templates/list",
        "roots/list",
        "sampling/createMessage",
        "tools/call",
        "tools/list",
    ),
    *_terms(
        Kind.METHOD,
        "initialize",
        "logging/setLevel",
        "notifications/initialized",
        "notifications/roots/list_changed",
        "ping",
        "resources/subscribe",
        "resources/unsubscribe",
        until="2025-11-25",
    ),
    *_terms(Kind.METHOD, "elicitation/create", since="2025-06-18"),
    *_terms(Kind.METHOD, "tasks/cancel", "tasks/get", since="2025-11-25"),
    *_terms(
        Kind.METHOD,
        "notifications/elicitation/complete",
        "notifications/tasks/status",
        "tasks/list",
        "tasks/result",
        since="2025-11-25",
        until="2025-11-25",
    ),
    *_terms(
        Kind.METHOD,
        "notifications/subscriptions/acknowledged",
        "notifications/tasks",
        "server/discover",
        "subscriptions/listen",
        "tasks/update",
        since="2026-07-28",
    ),
    *_terms(
        Kind.HEADER,
        names.SESSION_HEADER,
        names.LAST_EVENT_HEADER,
        since="2025-03-26",
        until="2025-11-25",
    ),
    # 2025-03-26 has both, though the first only for metadata discovery and the second by OAuth.
    *_terms(Kind.HEADER, names.VERSION_HEADER, "WWW-Authenticate", since="2025-03-26"),
    *_terms(
        Kind.HEADER,
        names.METHOD_HEADER,
        names.NAME_HEADER,
        names.PARAM_HEADER.rstrip("-"),
        "X-Accel-Buffering",
        since="2026-07-28",
    ),
    *_terms(
        Kind.ERROR_CODE,
        names.PARSE_ERROR,
        names.INVALID_REQUEST,
        names.METHOD_NOT_FOUND,
        names.INVALID_PARAMS,
        names.INTERNAL_ERROR,
    ),
    *_terms(Kind.ERROR_CODE, names.RESOURCE_NOT_FOUND, until="2025-11-25"),
    *_terms(
        Kind.ERROR_CODE, names.URL_ELICITATION_REQUIRED, since="2025-11-25", until="2025-11-25"
    ),
    *_terms(Kind.ERROR_CODE, *names.MODERN_CODES, since="2026-07-28"),
]

TERMS = {term.name: term for term in _ALL}

# The names that the schemas give to errors and to the handshake's messages.
_ALIASES = {
    "ParseError": names.PARSE_ERROR,
    "InvalidRequest": names.INVALID_REQUEST,
    "MethodNotFound": names.METHOD_NOT_FOUND,
    "InvalidParams": names.INVALID_PARAMS,
    "InternalError": names.INTERNAL_ERROR,
    "URLElicitationRequired": names.URL_ELICITATION_REQUIRED,
    "HeaderMismatch": names.HEADER_MISMATCH,
    "MissingRequiredClientCapability": names.MISSING_CAPABILITY,
    "UnsupportedProtocolVersion": names.UNSUPPORTED_VERSION,
    "InitializeRequest": "initialize",
    "InitializeResult": "initialize",
}

# A word processor turns a minus sign into any of these.
_DASHES = dict.fromkeys([*range(0x2010, 0x2014), 0x2212], "-")


def plain_dashes(text: str) -> str:
    return text.translate(_DASHES)


def _pattern(term: Term) -> str:
    name = re.escape(term.name)
    if term.kind is Kind.HEADER:
        return rf"(?<![\w-])(?i:{name})(?!\w)"
    if term.kind is Kind.ERROR_CODE:
        return rf"(?<!\d){name}(?!\d)"
    if "/" in term.name:
        return rf"(?<![\w/]){name}(?![\w/])"
    # `initialize` and `ping` are English too, so they count only where they are used as names.
    return (
        rf"(?<=[`\"']){name}(?=[`\"'])|\A\s*{name}\W*\Z"
        rf"|\b{name}(?= (?:request|method|handshake|call|result|response|message))"
        rf"|\b(?:an?|the|on|[Ss]ends?|[Cc]alls?|sending|calling) {name}\b"
    )


_PATTERNS = [
    *((re.compile(_pattern(term)), term) for term in _ALL),
    *((re.compile(rf"\b{alias}(?:Error)?\b"), TERMS[str(to)]) for alias, to in _ALIASES.items()),
]


def find_terms(text: str) -> list[Term]:
    """Each term once, in the text's order. A name that no revision has is not a term."""
    text = plain_dashes(text)
    found = [(hit.start(), term) for pattern, term in _PATTERNS if (hit := pattern.search(text))]
    return list(dict.fromkeys(term for _, term in sorted(found, key=lambda pair: pair[0])))
