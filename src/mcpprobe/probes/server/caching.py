"""Caching hints."""

from collections.abc import Iterator

from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage, step
from mcpprobe.probes.kit.finding import Check, Finding, check, tally
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, Where, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.calls import CALLS, capable, needs_input
from mcpprobe.probes.steps.content import SURVEY
from mcpprobe.probes.steps.fixture import require_fixture
from mcpprobe.probes.steps.listing import MEMBERS, declared_listings
from mcpprobe.wire.values import is_integer, kind_of, same

_PAGE = "server/utilities/caching"
_CACHEABLE = ("server/discover", "resources/read", *(m for m in MEMBERS if m != "tasks/list"))
_HINTS = ("ttlMs", "cacheScope")
_SURVEYED = Where(since="2026-07-28", after=SURVEY)


@rule(
    "caching.hints-present",
    MUST,
    spec=f"{_PAGE}#cacheable-results",
    of="result",
    tap="any-traffic",
    answers=Answers(
        "cache|cacheable|caching|fresh|how long keep|how long reuse",
        unless="input_required|task|token",
        names="ttlMs|cacheScope",
        never="maxAge|etag|cacheControl|expires",
    ),
    members=("ttlMs", "cacheScope"),
    fix=Fix(
        "Add ttlMs and cacheScope to the results of server/discover, the list methods and "
        'resources/read. Use 0 and "private" if nothing may be cached.',
        why="They tell a client how long it may keep a result, and for whom.",
    ),
    **_SURVEYED,
)
def hints_present(traffic: Traffic) -> Iterator[Check]:
    """Discovery, list and read results have ttlMs and cacheScope."""
    for exchange in traffic.results(*_CACHEABLE):
        if exchange.is_complete:
            missing = " and ".join(hint for hint in _HINTS if hint not in exchange.result)
            yield check(exchange, not missing, f"it lacks {missing}", exchange.method)


@rule(
    "caching.ttl-non-negative",
    MUST,
    spec=f"{_PAGE}#time-to-live-ttl-field",
    of="result",
    tap="any-traffic",
    answers=Answers(
        ("ttlMs", "value|negative|zero|unit|0"),
        unless="task",
        says="zero|0|non-negative|milliseconds|stale",
        never="seconds|forever|indefinitely",
    ),
    members=("ttlMs",),
    fix=Fix(
        "Send ttlMs as a whole number of milliseconds, 0 or more.",
        why="The client works out from it when the result goes stale.",
    ),
    **_SURVEYED,
)
def ttl_non_negative(traffic: Traffic) -> Iterator[Check]:
    """ttlMs is an integer of zero or more."""
    for exchange in traffic.results(*_CACHEABLE):
        if "ttlMs" in exchange.result:
            ttl = exchange.result["ttlMs"]
            problem = "ttlMs is negative" if is_integer(ttl) else "ttlMs is not an integer"
            yield check(exchange, is_integer(ttl) and ttl >= 0, problem, exchange.method)


@rule(
    "caching.scope-values",
    MUST,
    spec=f"{_PAGE}#cache-scope-field",
    of="result",
    tap="any-traffic",
    answers=Answers(
        ("cacheScope", "value"), says="public|private", never="shared|session|global|no-store|none"
    ),
    members=("cacheScope",),
    fix=Fix(
        'Set cacheScope to "public" or "private", in lower case.',
        why="A cache has no meaning for any other value.",
    ),
    **_SURVEYED,
)
def scope_values(traffic: Traffic) -> Iterator[Check]:
    """cacheScope is "public" or "private"."""
    for exchange in traffic.results(*_CACHEABLE):
        if "cacheScope" in exchange.result:
            scope = exchange.result["cacheScope"]
            problem = (
                f"cacheScope is {'another string' if isinstance(scope, str) else kind_of(scope)}"
            )
            yield check(exchange, scope in ("public", "private"), problem, exchange.method)


@probe(
    "caching.scope-same-across-pages",
    MUST,
    spec=f"{_PAGE}#interaction-with-pagination",
    since="2026-07-28",
    stage=Stage.UNUSUAL,
    answers=Answers(
        ("cacheScope", "page"), says="same|every page|all pages", never="differ|independent"
    ),
    fix=Fix(
        'Choose one cacheScope for the whole list and send it on every page. Use "private" if '
        "any page needs it.",
        why="The pages are cached as parts of one list.",
    ),
)
async def scope_same_across_pages(server: Connection) -> Finding:
    """All pages of one list have the same cacheScope."""
    checks = []
    for listing in await declared_listings(server):
        first, *rest = listing.pages
        for page in rest:
            if "cacheScope" in first.result and "cacheScope" in page.result:
                agrees = same(page.result["cacheScope"], first.result["cacheScope"])
                checks.append(
                    check(page, agrees, "its cacheScope is not the first page's", page.method)
                )
    return tally("page after a first", checks)


@step(Stage.CAPABLE)
async def read_that_asks(server: Connection) -> None:
    require_fixture(server)
    await capable(server).request("resources/read", {"uri": "fixture://notes/diary"})


@rule(
    "caching.no-hints-on-input-required",
    SHOULD,
    spec=f"{_PAGE}#cacheable-results",
    since="2026-07-28",
    needs="fixture",
    of="input_required result",
    after=[read_that_asks, *CALLS],
    tap="any-traffic",
    answers=Answers(
        ("cache|cacheable|ttlMs", "input_required"),
        says="not cacheable|neither|not cache|no caching",
    ),
    fix=Fix(
        "Leave ttlMs and cacheScope out of a result whose resultType is input_required.",
        why="A request for input is not an answer that can be reused.",
    ),
)
def no_hints_on_input_required(traffic: Traffic) -> Iterator[Check]:
    """An input_required result has neither ttlMs nor cacheScope."""
    for exchange in filter(needs_input, traffic.results()):
        yield check(exchange, not exchange.result.keys() & _HINTS, "it has a caching hint")
