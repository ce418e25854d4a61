"""The loopback address to which a browser brings the authorization response."""

import asyncio
import hmac
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import parse_qsl

from mcpprobe.errors import UsageError

_PATH = "/callback"
_PAGES = {
    200: "mcpprobe has the answer. Close this page, and return to the terminal.",
    400: "This is not the answer to the login that mcpprobe is waiting for.",
    404: "There is nothing here.",
}


class Redirect:
    """Any program or web page can reach it, so what lacks the state is discarded."""

    uri: str

    def __init__(self, port: int, on_stray: Callable[[], None]) -> None:
        self._port, self._on_stray = port, on_stray
        self._state: str | None = None
        self._response: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()
        self._visits: set[asyncio.StreamWriter] = set()

    async def __aenter__(self) -> "Redirect":
        try:
            self._server = await asyncio.start_server(self._serve, "127.0.0.1", self._port)
        except OSError as error:
            message = f"Cannot listen on port {self._port} for the redirect. Choose another --port."
            raise UsageError(message) from error
        self.uri = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}{_PATH}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for writer in list(self._visits):  # a browser opens connections that it never uses
            writer.close()

    def expect(self, state: str) -> "asyncio.Future[dict[str, str]]":
        self._state = state
        return self._response

    def take(self, address: str) -> int:
        """The HTTP status for a visit to this URL or path."""
        path, _, query = address.partition("#")[0].partition("?")
        if path not in (_PATH, self.uri):
            return 404
        pairs = parse_qsl(query, keep_blank_values=True)
        response = dict(pairs)
        state = response.get("state", "").encode(errors="replace")
        expected = self._state is not None and hmac.compare_digest(state, self._state.encode())
        if not expected or len(response) != len(pairs):
            self._on_stray()
            return 400
        if not self._response.done():
            self._response.set_result(response)
        return 200

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._visits.add(writer)
        with suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
            verb, address, _ = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split(" ", 2)
            status = self.take(address) if verb == "GET" else 404
            head = (
                f"HTTP/1.1 {status} ",
                "Content-Type: text/plain; charset=utf-8",
                f"Content-Length: {len(_PAGES[status])}",
                "Cache-Control: no-store",
                "Connection: close",
            )
            writer.write("\r\n".join([*head, "", _PAGES[status]]).encode())
        writer.close()
        self._visits.discard(writer)
