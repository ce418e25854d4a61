"""Fetching every page of a registry's list of servers."""

import time
from typing import Any

import httpx

from mcpprobe.errors import ProbeError, UsageError
from mcpprobe.targets.registry import next_cursor
from mcpprobe.targets.target import parse_target
from mcpprobe.transports.network import check_route, proxy_for, tls_context
from mcpprobe.version import __version__

OFFICIAL = "https://registry.modelcontextprotocol.io"

_SERVERS = "/v0.1/servers"
_MOST_PAGES = 10_000
_WAITS = (1, 4, 15)  # seconds before each retry, unless the registry names a time
_LONGEST_WAIT = 60


def fetch_listing(registry: str, search: str | None = None) -> list[Any]:
    """The latest version of each server. Raises ProbeError unless the listing is whole."""
    target = parse_target(registry)
    if target.url is None or target.user_info or "?" in target.url:
        raise UsageError("--url takes a registry's address, with no credentials and no query.")
    url = target.url.rstrip("/")
    url += "" if url.endswith("/servers") else _SERVERS
    check_route(url)
    query = {"version": "latest", "limit": "100", **({"search": search} if search else {})}
    servers: list[Any] = []
    cursors: set[str] = set()
    with httpx.Client(
        headers={"User-Agent": f"mcpprobe/{__version__}", "Accept": "application/json"},
        verify=tls_context(httpx.URL(url).scheme),
        proxy=proxy_for(url),
        trust_env=False,
        timeout=60,
    ) as client:
        while True:
            page = _page(client, url, query, len(cursors) + 1)
            servers += page["servers"]
            if (cursor := next_cursor(page)) is None:
                return servers
            if cursor in cursors or len(cursors) == _MOST_PAGES:
                raise ProbeError(f"The pages of {url} do not end. Nothing was saved.")
            cursors.add(cursor)
            query["cursor"] = cursor


def _page(client: httpx.Client, url: str, query: dict[str, str], number: int) -> dict[str, Any]:
    for wait in (*_WAITS, None):
        try:
            reply = client.get(url, params=query)
        except httpx.HTTPError as error:
            cause, asked = str(error) or type(error).__name__, ""
            may_pass = number > 1  # a registry that never answered is more likely a wrong address
        else:
            if page := _listing_in(reply):
                return page
            cause = f"HTTP {reply.status_code}" + " with no list of servers" * reply.is_success
            asked = reply.headers.get("Retry-After", "")
            may_pass = reply.status_code == httpx.codes.TOO_MANY_REQUESTS or reply.is_server_error
        if wait is None or not may_pass:
            break
        time.sleep(min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else wait)
    raise ProbeError(f"Page {number} of {url} failed: {cause}. Nothing was saved.")


def _listing_in(reply: httpx.Response) -> dict[str, Any] | None:
    try:
        page: dict[str, Any] = reply.json()
        return page if reply.is_success and isinstance(page["servers"], list) else None
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
