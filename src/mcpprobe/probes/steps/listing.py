"""Walking every page of a list."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from mcpprobe.probes.kit.connection import Connection, Stage, Step, step
from mcpprobe.probes.kit.finding import Untestable
from mcpprobe.spec.names import LIST_KINDS
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.request import Request
from mcpprobe.wire.values import Object, as_list, declares, dig

# The member that each list method fills. The method's first word is its capability.
MEMBERS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "tasks/list": "tasks",
}


class Listing(NamedTuple):
    method: str
    pages: list[Exchange]

    @property
    def refusal(self) -> Exchange | None:
        return None if self.pages[-1].is_result else self.pages[-1]

    def entries(self) -> Iterator[tuple[Any, Exchange]]:
        """Everything listed, whatever its shape, with its page."""
        for page in self.pages:
            yield from ((entry, page) for entry in as_list(page.result.get(MEMBERS[self.method])))

    def objects(self) -> Iterator[tuple[Object, Exchange]]:
        return (pair for pair in self.entries() if isinstance(pair[0], dict))

    def names(self) -> list[str]:
        key = {"resources/list": "uri", "tasks/list": "taskId"}.get(self.method, "name")
        return [str(dig(entry, key)) for entry, _ in self.entries()]


async def walk(
    server: Connection, method: str, params: Object | None = None, first: Exchange | None = None
) -> Listing:
    """`first` is the first page, if it has been asked for already."""
    pages = [first or await server.request(method, params, provokes="templates" in method)]
    seen = set()
    while isinstance(cursor := pages[-1].result.get("nextCursor"), str):
        if cursor == "" and cursor in seen:
            break  # meant as "no more", which pagination.stable-cursor reports
        if cursor in seen:
            raise NoResponse(
                Failure.LIMIT, f"the cursors of {method} go round in a loop", pages[-1]
            )
        if len(pages) == limits.LIST_PAGES:
            raise NoResponse(Failure.LIMIT, f"{method} passed {limits.TOO_MANY_PAGES}", pages[-1])
        seen.add(cursor)
        pages.append(await server.request(method, {**(params or {}), "cursor": cursor}))
    gave_up_on_empty = len(pages) > 1 and pages[-2].result.get("nextCursor") == ""
    if gave_up_on_empty and (cursor == "" or pages[-1].is_error):
        pages.pop()
    return Listing(method, pages)


def _listed(method: str, stage: Stage = Stage.ORDINARY) -> Step[Listing]:
    capability = method.partition("/")[0]

    async def run(server: Connection) -> Listing:
        if not declares(server.capabilities, capability):
            raise Untestable(f"the server does not declare the {capability} capability")
        return await walk(server, method)

    return Step(run, stage)


listed_tools = _listed("tools/list")
listed_prompts = _listed("prompts/list")
listed_resources = _listed("resources/list")
listed_templates = _listed("resources/templates/list", Stage.UNUSUAL)  # it need not exist

LISTED = {"tools": listed_tools, "prompts": listed_prompts, "resources": listed_resources}
ALL_LISTS = (*LISTED.values(), listed_templates)


async def entries_of(server: Connection, listed: Step[Listing]) -> list[Object]:
    """What a list holds, and nothing when the server has no such list."""
    try:
        return [entry for entry, _ in (await server.once(listed)).objects()]
    except Untestable:
        return []


async def plain_requests(server: Connection) -> dict[str, Request]:
    """By method, harmless requests of the modern era that the server has served: discovery, and a
    list, since a server may treat discovery apart from all the rest."""
    methods = ["server/discover"] * server.opening.is_result
    for listed in LISTED.values():
        with suppress(Untestable, NoResponse):
            if (listing := await server.once(listed)).pages[0].is_result:
                methods.append(listing.method)
                break
    if not methods:
        raise Untestable("the server serves neither server/discover nor a list")
    return {method: Request(method, provokes=True) for method in methods}


async def declared_listings(server: Connection) -> list[Listing]:
    """Each list that the server declares and serves."""
    listings = []
    for listed in ALL_LISTS:
        with suppress(Untestable):
            listings.append(await server.once(listed))
    return [listing for listing in listings if listing.pages[0].is_result]


@step(Stage.UNUSUAL)
async def undeclared_lists(server: Connection) -> dict[str, Exchange]:
    """The reply to the list request of each capability that the server does not declare."""
    return {
        kind: await server.request(f"{kind}/list", provokes=True)
        for kind in LIST_KINDS
        if not declares(server.capabilities, kind)
    }
