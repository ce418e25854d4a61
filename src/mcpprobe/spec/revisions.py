"""The tracked revisions, and where each keeps its pages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from mcpprobe.errors import UsageError

_SENDING = "basic/transports#sending-messages-to-the-server"

_GITHUB = "https://github.com/modelcontextprotocol"
_OTHER_SOURCES = {
    "ext-tasks": _GITHUB + "/ext-tasks/blob/main/{}.md",
    "ext-apps": _GITHUB + "/ext-apps/blob/main/{}.mdx",
    "ext-skills": _GITHUB + "/ext-skills/blob/main/{}.mdx",
    "seps": _GITHUB + "/ext-tasks/blob/main/seps/{}.md",
}


class Era(StrEnum):
    HANDSHAKE = "handshake"  # `initialize`, then a session
    MODERN = "modern"  # `_meta` on every request


@dataclass(frozen=True)
class Revision:
    id: str
    # None for a date that is tracked although it is no protocol revision; `note` says why.
    era: Era | None
    # A page, or a page and anchor, of this revision, and its place in the revision before.
    formerly: Mapping[str, str] = field(default_factory=dict)
    note: str | None = None


_TRACKED = (
    Revision("2024-11-05", Era.HANDSHAKE),
    Revision(
        "2025-03-26",
        Era.HANDSHAKE,
        {
            "basic/index#messages": "basic/messages",
            "basic/index#requests": "basic/messages#requests",
            "basic/index#responses": "basic/messages#responses",
            "basic/index#notifications": "basic/messages#notifications",
        },
    ),
    Revision(
        "2025-06-18",
        Era.HANDSHAKE,
        {
            "basic/authorization#communication-security": (
                "basic/authorization#security-considerations"
            ),
            "schema#tool": "server/tools#tool",
            "schema#calltoolresult": "server/tools#tool-result",
            "schema#resourceupdatednotification": "server/resources#subscriptions",
            "server/resources#custom-uri-schemes": "server/resources#common-uri-schemes",
        },
    ),
    Revision(
        "2025-11-25",
        Era.HANDSHAKE,
        {
            "basic/authorization#authorization-server-metadata-discovery": (
                "basic/authorization#server-metadata-discovery"
            ),
            "basic/index#error-responses": "basic/index#responses",
            "client/elicitation#requested-schema": "client/elicitation#request-schema",
            "server/tools#tool-names": "server/tools#tool",
        },
    ),
    Revision(
        "2025-12-11",
        None,
        note="2025-12-11 dates the registry's server.json schema and is no protocol revision",
    ),
    Revision(
        "2026-07-28",
        Era.MODERN,
        {
            "basic/authorization/authorization-server-discovery": "basic/authorization",
            "basic/authorization/client-registration": "basic/authorization",
            "basic/authorization/index": "basic/authorization",
            "basic/authorization/security-considerations": "basic/authorization",
            "basic/index#error-codes": "basic/index#error-responses",
            "basic/patterns/cancellation": "basic/utilities/cancellation",
            "basic/patterns/progress": "basic/utilities/progress",
            "basic/transports/index#messages": "basic/transports",
            "basic/transports/stdio": "basic/transports#stdio",
            "basic/transports/streamable-http#receiving-messages": _SENDING,
            "basic/transports/streamable-http#sending-messages": _SENDING,
            "basic/transports/streamable-http#security-%26-endpoint": (
                "basic/transports#security-warning"
            ),
            "basic/versioning#protocol-version-negotiation": "basic/lifecycle#version-negotiation",
            "ext-tasks:specification/2026-07-28/tasks": "basic/utilities/tasks",
            "server/discover#discoverresult": "basic/lifecycle#initialization",
            "server/utilities/logging#per-request-log-level": (
                "server/utilities/logging#setting-log-level"
            ),
        },
    ),
)

REVISIONS = {revision.id: revision for revision in _TRACKED}
TRACKED = tuple(REVISIONS)
PROTOCOL = tuple(revision.id for revision in _TRACKED if revision.era)
HANDSHAKE = tuple(revision.id for revision in _TRACKED if revision.era is Era.HANDSHAKE)
MODERN = tuple(revision.id for revision in _TRACKED if revision.era is Era.MODERN)

# A version that no server implements, for each era.
MADE_UP = {Era.HANDSHAKE: "1900-01-01", Era.MODERN: "2099-01-01"}


def spec_url(section: str, written_for: str, revision: str) -> str:
    """The address in `revision` of a section named as revision `written_for` names it."""
    if REVISIONS[revision].era is None:
        revision = written_for
    for later in reversed(_TRACKED):
        if revision < later.id <= written_for:
            page, mark, anchor = section.partition("#")
            section = later.formerly.get(section, later.formerly.get(page, page) + mark + anchor)
    page, mark, anchor = section.partition("#")
    source, _, path = page.rpartition(":")
    if source:
        return _OTHER_SOURCES[source].format(path) + mark + anchor
    path = path.removesuffix("/index")
    return f"https://modelcontextprotocol.io/specification/{revision}/{path}{mark}{anchor}"


def span(revisions: Sequence[str], separator: str = " and ") -> str:
    """As "A to C" where three or more are consecutive, and else as a list."""
    if len(revisions) > 2 and list(revisions) == [
        revision for revision in PROTOCOL if revisions[0] <= revision <= revisions[-1]
    ]:
        return f"{revisions[0]} to {revisions[-1]}"
    return separator.join(revisions)


def check_revision(revision: str) -> None:
    if revision not in TRACKED:
        raise UsageError(
            f"{revision!r} is not a tracked revision. Choose from {', '.join(TRACKED)}."
        )
