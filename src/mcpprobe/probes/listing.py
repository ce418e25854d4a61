"""Walking every page of a list."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcpprobe.probes.kit.connection import Connection, Lost, Stage, Step
from mcpprobe.wire import limits
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.values import Object, as_list


@dataclass(frozen=True)
class Listing:
    member: str
    pages: list[Exchange]

    @property
    def refusal(self) -> Exchange | None:
        return None if self.pages[-1].is_result else self.pages[-1]

    def entries(self) -> Iterator[tuple[Any, Exchange]]:
        """Everything listed, whatever its shape, with its page."""
        return (
            (entry, page) for page in self.pages for entry in as_list(page.result.get(self.member))
        )

    def objects(self) -> Iterator[tuple[Object, Exchange]]:
        return (pair for pair in self.entries() if isinstance(pair[0], dict))


async def walk(server: Connection, method: str, member: str) -> Listing:
    pages = [await server.request(method)]
    seen = set()
    while isinstance(cursor := pages[-1].result.get("nextCursor"), str):
        if cursor in seen:
            raise Lost(Failure.LIMIT, f"the cursors of {method} go round in a loop", pages[-1])
        if len(pages) == limits.LIST_PAGES:
            raise Lost(Failure.LIMIT, f"{method} passed {limits.TOO_MANY_PAGES}", pages[-1])
        seen.add(cursor)
        pages.append(await server.request(method, {"cursor": cursor}))
    return Listing(member, pages)


def _listed(method: str, member: str) -> Step[Listing]:
    return Step(lambda server: walk(server, method, member), Stage.ORDINARY)


listed_tools = _listed("tools/list", "tools")
