"""What a client makes of a result: its type, its caching hints and the schemas in it."""

from urllib.parse import urlsplit

from mcpprobe.probes.client.registry import MODERN_ERA, MODERN_HTTP, rule
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.client_traffic import ClientTraffic, ScenarioRun
from mcpprobe.probes.kit.finding import Finding, Untestable, absent, supported, violated
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix
from mcpprobe.wire.client_exchange import ClientExchange

SCHEMA_PATH = "/schemas/note.json"

_RESULT_TYPE = "basic/index#resulttype"
_CACHING = "server/utilities/caching"
_MOST_REFRESHES = 2  # a client may list again for reasons of its own


def _listed(traffic: ClientTraffic, scenario: str) -> tuple[ScenarioRun, list[ClientExchange]]:
    run = traffic.scenario_run(scenario)
    pages = [e for e in run.exchanges if e.method == "tools/list" and e.is_result]
    if not pages:
        raise Untestable("the client listed no tools")
    return run, pages


def _stopped_by_the_change(traffic: ClientTraffic, run: ScenarioRun) -> None:
    if not (run.gave_up() and traffic.scenario_run("plain").called):
        raise Untestable("the client was not seen to call a tool when all was in order")


@rule(
    "client.result-type-absent",
    MUST,
    spec=_RESULT_TYPE,
    scenario="no-result-type",
    staged=True,
    answers=Answers(
        "result|response",
        missing="resultType",
        says="complete",
        never="input_required|invalid|reject|error",
    ),
    fix=Fix(
        'Treat a result without resultType as if it were "complete".',
        why="Servers written for earlier revisions send none.",
    ),
    **MODERN_ERA,
)
def result_type_absent(traffic: ClientTraffic) -> Finding:
    """A client treats a result that has no resultType as complete, at least from a server of an
    earlier revision."""
    run, pages = _listed(traffic, "no-result-type")
    if run.called:
        return supported("it called a tool from such a list", run.called, pages[0])
    _stopped_by_the_change(traffic, run)
    older = traffic.scenario_run("legacy-server")
    for page in (e for e in older.exchanges if e.method == "tools/list" and e.is_result):
        if not older.called and older.gave_up():
            return violated("it called no tool from an older server's list", page, pages[0])
    # The schema asks this only for an earlier revision's server, since a later one is at fault.
    return absent(
        f"it refused such a list from a server of {traffic.revision}, as it may", pages[0]
    )


@rule(
    "client.result-type-unknown",
    MUST,
    spec=_RESULT_TYPE,
    scenario="unknown-result-type",
    staged=True,
    answers=Answers("client", unknown="resultType", says="invalid", never="complete|ignore|retry"),
    fix=Fix(
        "Fail a request whose resultType is none that you know, and use nothing in its result.",
        why="Such a result may be unfinished, or mean something else.",
    ),
    **MODERN_ERA,
)
def result_type_unknown(traffic: ClientTraffic) -> Finding:
    """A client treats a result whose resultType it does not know as invalid."""
    run, pages = _listed(traffic, "unknown-result-type")
    if run.called and run.called.params.get("name") == pages[0].result["tools"][0]["name"]:
        return violated("it called a tool from such a result", run.called, pages[0])
    if run.called:
        raise Untestable("the client called a tool that it did not take from the list")
    _stopped_by_the_change(traffic, run)
    return supported("it called no tool from such a result", pages[0])


def _cursors(pages: list[ClientExchange]) -> set[str]:
    return {repr(page.params.get("cursor")) for page in pages}


@rule(
    "client.cache-key",
    MUST,
    spec=f"{_CACHING}#cache-key",
    scenario="cached-pages",
    staged=True,
    answers=Answers(
        (
            "cache|cached",
            "different params|different parameters|different cursor|different URI|cache key",
        ),
        says="method params|method parameters|separate|fetch again",
        never="method alone|method only|same entry",
    ),
    fix=Fix(
        "Key a cached result by the method and all of its params, the cursor included.",
        why="One page, or one resource, is otherwise taken for another.",
    ),
    **MODERN_ERA,
)
def cache_key(traffic: ClientTraffic) -> Finding:
    """A client does not answer a request from a cached result for other params."""
    (run, pages), (_, control) = _listed(traffic, "cached-pages"), _listed(traffic, "pages")
    if len(_cursors(control)) < 2:
        raise Untestable("the client asked for no second page even when none could be cached")
    if _cursors(pages) >= _cursors(control):
        return supported("it asked for each page, though the first was fresh", *pages[:2])
    if not run.gave_up():
        raise Untestable("the client was not seen to finish listing")
    return violated("it left out a page that it asks for when nothing can be cached", pages[-1])


@rule(
    "client.cache-no-polling",
    SHOULD,
    spec=f"{_CACHING}#freshness-calculation",
    scenario="short-ttl",
    staged=True,
    answers=Answers(
        ("ttlMs|TTL", "poll|polling|expire|elapse|run out"),
        unless="task",
        says="freshness|stale|next access|when needed|next needs",
        never="poll every|polling interval|timer|background",
    ),
    fix=Fix(
        "Check ttlMs when you need a result, and do not refetch on a timer.",
        why="A short ttlMs would otherwise have every idle client load the server.",
    ),
    **MODERN_ERA,
)
def cache_no_polling(traffic: ClientTraffic) -> Finding:
    """A client does not take ttlMs for an interval at which to fetch a result again."""
    run, pages = _listed(traffic, "short-ttl")
    if not (run.called and run.called.is_result):
        raise Untestable("the client did not wait for a call while the list went stale")
    again = [page for page in pages if run.called.order < page.order < run.called.replied]
    if len(again) > _MOST_REFRESHES:
        return violated(
            "it listed the tools again and again while it waited for a call", *again[:3]
        )
    return supported("it let the list go stale while it waited for a call", pages[0], run.called)


@rule(
    "client.no-network-ref",
    MUST,
    spec="basic/index#ref-resolution",
    scenario="network-ref",
    staged=True,
    answers=Answers(
        ("$ref|ref", "network|URL|remote|external|https://"),
        says="not fetch|not resolve|not dereference|opt-in|disabled",
        never="download|fetch|follow|dereference",
    ),
    fix=Fix(
        "Give your JSON Schema validator no way to fetch a $ref, unless the user has asked for it.",
        why="A server could otherwise have you send requests into the user's network.",
    ),
    **MODERN_HTTP,
)
def no_network_ref(traffic: ClientTraffic) -> Finding:
    """A client does not fetch a `$ref` in a tool's schema that points to a network URI."""
    run, pages = _listed(traffic, "network-ref")
    for exchange in run.exchanges:
        if urlsplit(exchange.url or "").path == SCHEMA_PATH:
            return violated("it fetched the schema", exchange, pages[0])
    if not run.called:
        _stopped_by_the_change(traffic, run)
        return supported("it did not fetch the schema, and left the tool uncalled", pages[0])
    if run.fell_silent or run.gave_up():
        return supported("it called the tool, and did not fetch the schema", pages[0], run.called)
    raise Untestable("the client was not seen to finish with the tool")
