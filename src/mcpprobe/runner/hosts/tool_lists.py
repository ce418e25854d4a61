"""The server's tools: as a host's traffic shows them, and as we list them ourselves."""

from collections.abc import Iterable
from typing import NamedTuple

from mcpprobe.session.connector import Connector
from mcpprobe.spec.revisions import HANDSHAKE, MODERN, Era
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.replies import NoResponse
from mcpprobe.wire.request import ProtocolContext, Request
from mcpprobe.wire.values import Object, as_list, as_object, declares, dig


class ToolList(NamedTuple):
    pages: list[Exchange]

    @property
    def tools(self) -> list[Object]:
        listed = (tool for page in self.pages for tool in as_list(page.result.get("tools")))
        return [tool for tool in listed if isinstance(dig(tool, "name"), str)]

    @property
    def is_whole(self) -> bool:
        return bool(self.pages) and self.pages[-1].is_result and not _cursor(self.pages[-1])


def tool_lists(exchanges: Iterable[Exchange]) -> list[ToolList]:
    """Each time that the list was served, as far as it was read."""
    found: list[ToolList] = []
    for page in (e for e in exchanges if e.method == "tools/list" and e.is_result):
        if not (cursor := dig(page.sent, "params", "cursor")):
            found.append(ToolList([page]))
        elif begun := next((each for each in found if _cursor(each.pages[-1]) == cursor), None):
            begun.pages.append(page)
    return found


class OwnVisit(NamedTuple):
    """What the server gave mcpprobe itself."""

    opening: Exchange  # a result, unless there was none at any revision
    listed: ToolList


async def visit(
    connector: Connector, probe: str, like: Exchange | None = None, lists: bool = True
) -> OwnVisit:
    """A server's tools may depend on the revision and capabilities, so they are those of `like`."""
    revisions = [like.revision] if like and like.revision else [HANDSHAKE[-1], MODERN[-1]]
    openings = []
    for revision in revisions:
        era = Era.MODERN if revision in MODERN else Era.HANDSHAKE
        session = connector.session(
            ProtocolContext(era, revision, like.declared if like else {}), None
        )
        openings.append(opening := await connector.open(session, probe))
        if opening.is_result or opening.gated:
            break
    else:
        return OwnVisit(openings[0], ToolList([]))
    pages: list[Exchange] = []
    cursors: list[str | None] = [None]
    wanted = lists and declares(as_object(opening.result.get("capabilities")), "tools")
    while wanted and len(pages) < limits.LIST_PAGES:
        params = {"cursor": cursors[-1]} if pages else None
        try:
            pages.append(await session.send(Request("tools/list", params), probe))
        except NoResponse:
            break
        cursors.append(cursor := _cursor(pages[-1]))
        wanted = cursor not in cursors[:-1]
    await session.disconnect()
    return OwnVisit(opening, ToolList(pages))


def _cursor(page: Exchange) -> str | None:
    cursor = page.result.get("nextCursor")
    return cursor if isinstance(cursor, str) and cursor else None
