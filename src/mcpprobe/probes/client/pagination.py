"""How a client pages through a list."""

from collections.abc import Iterator

from mcpprobe.probes.client.conduct import Conduct
from mcpprobe.probes.client.registry import rule
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.registry import MUST, SHOULD

_GUIDELINES = "server/utilities/pagination#implementation-guidelines"
_LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")


@rule("client.cursor-opaque", MUST, spec=_GUIDELINES, of="cursor", scenario="pages")
def cursor_opaque(conduct: Conduct) -> Iterator[Check]:
    """A client sends a pagination cursor back exactly as the server gave it."""
    given = {repr(turn.result.get("nextCursor")) for turn in conduct.requests(*_LISTS)}
    for turn in conduct.requests(*_LISTS):
        cursor = turn.params.get("cursor")
        known = repr(cursor) in given
        # Where its start was missed, an unknown cursor may have been given before that.
        if isinstance(cursor, str) and (known or turn.in_whole_session):
            yield check(turn, known, "it is no cursor that the server gave")


@rule("client.pagination-followed", SHOULD, spec=_GUIDELINES, of="nextCursor", scenario="pages")
def pagination_followed(conduct: Conduct) -> Iterator[Check]:
    """A client that has yet to find what it looks for follows nextCursor to the next page."""
    for visit, turn in conduct.by_visit():
        cursor = turn.result.get("nextCursor")
        if turn.method in _LISTS and isinstance(cursor, str):
            later = (other for other in visit.after(turn) if other.method == turn.method)
            if any(other.params.get("cursor") is not None for other in later):
                yield Check(turn, None)
            elif turn.result.get("tools") == [] and visit.gave_up():
                at = "an empty page" if cursor else "a cursor that is the empty string"
                yield Check(turn, f"it stopped at {at}, before any tool was listed")
