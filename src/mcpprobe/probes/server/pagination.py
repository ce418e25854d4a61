"""Cursors."""

from collections.abc import Iterator

from mcpprobe.probes.kit import expect
from mcpprobe.probes.kit.answers import Answers
from mcpprobe.probes.kit.connection import Connection, Stage
from mcpprobe.probes.kit.expect import member_problem
from mcpprobe.probes.kit.finding import Check, Finding, Untestable, combine
from mcpprobe.probes.kit.registry import MUST, SHOULD, Fix, probe, rule
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.probes.steps.listing import ALL_LISTS, MEMBERS, Listing, declared_listings
from mcpprobe.spec.names import INVALID_PARAMS
from mcpprobe.wire.replies import describe
from mcpprobe.wire.request import Request, made_up

_PAGE = "server/utilities/pagination"


@rule(
    "pagination.next-cursor",
    MUST,
    spec=f"{_PAGE}#response-format",
    of="page",
    after=ALL_LISTS,
    tap="any-traffic",
    answers=Answers(
        ("page|pagination|paginate", "last|end|more|final"),
        names="nextCursor",
        says="absent|omit|missing",
        never="hasMore|total|empty array",
    ),
    members=("nextCursor",),
    fix=Fix(
        "Leave nextCursor out of the last page in place of sending null, and make it a string "
        "on the others.",
        why="A client that checks the type may reject the whole list.",
    ),
)
def next_cursor(traffic: Traffic) -> Iterator[Check]:
    """nextCursor is a string or is left out; it is never null."""
    for page in traffic.results(*MEMBERS):
        yield Check(
            page, member_problem(page.result, "nextCursor", str, optional=True), page.method
        )


@probe(
    "pagination.stable-cursor",
    SHOULD,
    spec=f"{_PAGE}#implementation-guidelines",
    stage=Stage.UNUSUAL,
    fix=Fix(
        "Encode the position in the cursor so that it can be used twice, and leave nextCursor "
        'out of the last page in place of sending "".',
        why="A client may repeat a request, and treats even an empty string as a cursor.",
    ),
)
async def stable_cursor(server: Connection) -> Finding:
    """A cursor that the server issued is accepted, and leads to the same place each time."""
    checks = []
    for listing in await declared_listings(server):
        last = listing.pages[-1]
        if last.result.get("nextCursor") == "":
            checks.append(Check(last, "the empty cursor that it issued leads nowhere", last.method))
        elif len(listing.pages) > 1:
            checks += await _followed_twice(server, listing.method)
    return expect.tally_conclusive("cursor", checks)


async def _followed_twice(server: Connection, method: str) -> list[Check]:
    """From a new first page, since a cursor may lapse with its session or its age."""
    cursor = (await server.request(method)).result.get("nextCursor")
    if not isinstance(cursor, str):
        return []
    pages = [await server.request(method, {"cursor": cursor}) for _ in range(2)]
    if refused := next((page for page in pages if not page.is_result), None):
        return [Check(refused, f"it got {describe(refused)}", method)]
    first, second = (set(Listing(method, [page]).names()) for page in pages)
    return [Check(pages[1], None if first == second else "it led to another page", method)]


@probe(
    "pagination.invalid-cursor",
    SHOULD,
    spec=f"{_PAGE}#error-handling",
    stage=Stage.UNUSUAL,
    answers=Answers(
        unknown="cursor",
        invalid="cursor",
        unless="task",
        codes=(-32602,),
        never="first page|empty page",
    ),
    fix=Fix(
        "Answer error -32602 when a list request has a cursor that you did not issue. If you "
        "never paginate, that is any cursor.",
        why="A client with a stale cursor otherwise takes the first page for a later one.",
    ),
)
async def invalid_cursor(server: Connection) -> Finding:
    """A list request with a cursor that was never issued gets error -32602."""
    listings = await declared_listings(server)
    if not listings:
        raise Untestable("the server has no list")
    cursor = {"cursor": made_up("cursor")}
    replies = await server.send_all(Request(x.method, cursor, provokes=True) for x in listings)
    return combine({str(reply.method): expect.error(reply, INVALID_PARAMS) for reply in replies})
