"""An API that a protected fixture calls on its users' behalf, and the fixture's client for it."""

import asyncio
import hashlib
import secrets
from contextlib import closing

from mcpprobe.reference.protocol import Caller

FORECAST_PATH, SEEN_PATH = "/upstream/forecast", "/upstream/seen"


class Upstream:
    def __init__(self) -> None:
        self.key = secrets.token_urlsafe(24)  # what the API issued to the MCP server
        self.seen: dict[str, None] = {}  # the SHA-256 of each token that has reached the API

    def answer(self, authorization: str) -> tuple[int, str]:
        """The API's side: a status and a body."""
        token = authorization.removeprefix("Bearer ")
        self.seen[hashlib.sha256(token.encode()).hexdigest()] = None
        return (200, "Fair, then rain.") if token == self.key else (403, "Unknown token")

    def token_for(self, caller: Caller) -> str:
        return self.key

    async def forecast(self, caller: Caller) -> str | None:
        """The MCP server's side: a real request, to the port that they share."""
        from http.client import HTTPConnection

        def get() -> str | None:
            with closing(HTTPConnection(*caller.served_at, timeout=10)) as connection:
                headers = {"Authorization": f"Bearer {self.token_for(caller)}"}
                connection.request("GET", FORECAST_PATH, headers=headers)
                response = connection.getresponse()
                return response.read().decode() if response.status == 200 else None

        return await asyncio.to_thread(get)
