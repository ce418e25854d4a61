"""A proxy on loopback that makes a server seem far away, over a network that sometimes fails."""

import asyncio
import random
import re
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

_BAD_GATEWAY = (
    b"HTTP/1.1 502 Bad Gateway\r\nContent-Type: text/html\r\nContent-Length: 20\r\n"
    b"Connection: close\r\n\r\n<h1>Bad Gateway</h1>"
)


class Distant:
    """`resets` and `gateway_errors` are shares of the requests. Half the resets lose the request,
    and the others its reply."""

    def __init__(self, url, delay=0.0, jitter=0.0, resets=0.0, gateway_errors=0.0, seed=0):
        self.requests = self.failures = self.most_in_flight = self._in_flight = 0
        self._upstream, self._random = urlsplit(url), random.Random(seed)
        self._delay, self._jitter = delay, jitter
        shares = {"request": resets / 2, "reply": resets / 2, "502": gateway_errors}
        self._fates = {**shares, None: 1 - sum(shares.values())}

    @contextmanager
    def running(self):
        """Yields the URL to probe."""
        ready, found = threading.Event(), {}

        async def serve():
            server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
            found.update(loop=asyncio.get_running_loop(), stop=asyncio.Event(), server=server)
            ready.set()
            await found["stop"].wait()
            server.close()

        thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        thread.start()
        ready.wait()
        try:
            port = found["server"].sockets[0].getsockname()[1]
            yield f"http://127.0.0.1:{port}{self._upstream.path}"
        finally:
            found["loop"].call_soon_threadsafe(found["stop"].set)
            thread.join()

    async def _relay(self, client, to_client):
        server, to_server = await asyncio.open_connection("127.0.0.1", self._upstream.port)
        state = {"fate": None}

        async def requests():
            while True:
                head = await client.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
                body = await client.readexactly(int(length[1])) if length else b""
                (fate,) = self._random.choices(list(self._fates), list(self._fates.values()))
                state["fate"] = fate
                self.requests += 1
                self.failures += fate is not None
                self._in_flight += 1
                self.most_in_flight = max(self.most_in_flight, self._in_flight)
                await asyncio.sleep(self._delay + self._random.uniform(0, self._jitter))
                self._in_flight -= 1
                if fate in ("502", "request"):
                    return to_client.write(_BAD_GATEWAY * (fate == "502"))
                to_server.write(head + body)

        async def replies():
            while (chunk := await server.read(2**16)) and state["fate"] != "reply":
                to_client.write(chunk)

        tasks = [asyncio.create_task(work) for work in (requests(), replies())]
        try:
            with suppress(asyncio.CancelledError):
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            with suppress(asyncio.CancelledError):
                await asyncio.gather(*tasks, return_exceptions=True)
            to_server.close()
            to_client.close()
