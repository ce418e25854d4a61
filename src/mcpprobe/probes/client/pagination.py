"""How a client pages through a list."""

from collections.abc import Iterator

from mcpprobe.probes.client.registry import MODERN_ERA, rule
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic
from mcpprobe.probes.kit.finding import Check, check
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix

_GUIDELINES = "server/utilities/pagination#implementation-guidelines"
_LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")


@rule(
    "client.cursor-opaque",
    MUST,
    spec=_GUIDELINES,
    of="cursor",
    scenario="pages",
    answers=Answers(
        ("cursor|nextCursor|paginate|pagination", "client|how"),
        unless="invalid|expired",
        says="opaque|unchanged|exactly|as is|verbatim",
        never="decode|parse|increment|modify|construct|offset",
    ),
    fix=Fix(
        "Send nextCursor back as cursor exactly as you received it, without parsing, trimming "
        "or encoding it.",
        why="Only the server knows what a cursor means.",
    ),
)
def cursor_opaque(traffic: ClientTraffic) -> Iterator[Check]:
    """A client sends a pagination cursor back exactly as the server gave it."""
    given = {repr(exchange.result.get("nextCursor")) for exchange in traffic.requests(*_LISTS)}
    for exchange in traffic.requests(*_LISTS):
        cursor = exchange.params.get("cursor")
        known = repr(cursor) in given
        # Where its start was missed, an unknown cursor may have been given before that.
        if isinstance(cursor, str) and (known or exchange.in_whole_session):
            yield check(exchange, known, "it is no cursor that the server gave")


@rule(
    "client.pagination-followed",
    SHOULD,
    spec=_GUIDELINES,
    of="nextCursor",
    scenario="pages",
    version=2,
    answers=Answers(
        ("nextCursor", "client"),
        says="next page|pass|again|until",
        names="cursor",
        never="stop|offset|page number",
    ),
    fix=Fix(
        "Repeat a list request with cursor set to nextCursor until a page has none.",
        why="Tools on later pages are otherwise never offered.",
    ),
)
def pagination_followed(traffic: ClientTraffic) -> Iterator[Check]:
    """A client that has yet to find what it looks for follows nextCursor to the next page."""
    for scenario_run, exchange in traffic.by_scenario_run():
        cursor = exchange.result.get("nextCursor")
        if scenario_run.scenario == "cached-pages":
            continue  # client.cache-key judges a client that stops only there
        # From 2026-07-28, client.cursor-empty-followed judges the empty string.
        if exchange.method in _LISTS and isinstance(cursor, str) and (cursor or not traffic.modern):
            later = (
                other for other in scenario_run.after(exchange) if other.method == exchange.method
            )
            if any(other.params.get("cursor") is not None for other in later):
                yield Check(exchange, None)
            elif exchange.result.get("tools") == [] and scenario_run.gave_up():
                at = "an empty page" if cursor else "a cursor that is the empty string"
                yield Check(exchange, f"it stopped at {at}, before any tool was listed")


@rule(
    "client.cursor-empty-followed",
    MUST,
    spec=_GUIDELINES,
    of="empty cursor",
    scenario="pages",
    answers=Answers(
        ("cursor|nextCursor", "empty|blank"),
        says="next page|pass|follow|continue|valid cursor",
        never="end of|last page|stop|no more|error",
    ),
    fix=Fix(
        "Test whether nextCursor is present and not null, rather than whether it is truthy, and "
        "send the empty string back like any other cursor.",
        why="The pages after it are otherwise lost.",
    ),
    **MODERN_ERA,
)
def cursor_empty_followed(traffic: ClientTraffic) -> Iterator[Check]:
    """A client does not take a nextCursor that is the empty string for the end of the list."""
    for scenario_run, page in traffic.by_scenario_run():
        if page.method in _LISTS and page.result.get("nextCursor") == "":
            later = [other for other in scenario_run.after(page) if other.method == page.method]
            if any(other.params.get("cursor") == "" for other in later):
                yield Check(page, None)
            # It came to this page by a cursor, so it does follow others.
            elif page.params.get("cursor") and later and scenario_run.scripted:
                yield Check(page, "it left the cursor out of its next request")
            elif page.params.get("cursor") and scenario_run.gave_up():
                yield Check(page, "it stopped there, though it had followed another cursor")
