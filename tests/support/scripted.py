"""A small MCP server on a real socket, which a test bends by overriding a method."""

import json
import queue
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def error(code, message="refused"):
    return {"error": {"code": code, "message": message}}


def event(message, **fields):
    """One server-sent event. A message of None gives empty data."""
    lines = [f"{name}: {value}" for name, value in fields.items()]
    lines.append(f"data: {'' if message is None else json.dumps(message)}")
    return "\n".join([*lines, "\n"]).encode()


class Scripted:
    """Speaks one handshake-era revision over Streamable HTTP, without sessions.

    `with Subclass() as server:` serves it at `server.url`. `server.received` has each JSON body.
    """

    revision = "2025-06-18"
    capabilities = {"tools": {}}  # noqa: RUF012
    tools = ({"name": "echo", "inputSchema": {"type": "object"}},)
    port = 0
    tls = None  # an ssl.SSLContext, to serve https

    def __init__(self, **attributes):
        vars(self).update(attributes)
        self.received = []
        self.stopping = threading.Event()

    def methods(self):
        return [message.get("method") for message in self.received if isinstance(message, dict)]

    def answer(self, method, params):
        """The result or error member of the response to a request."""
        if method == "initialize":
            info = {"name": "scripted", "version": "1"}
            agreed = {"protocolVersion": self.revision, "capabilities": self.capabilities}
            return {"result": {**agreed, "serverInfo": info}}
        if method == "ping":
            return {"result": {}}
        if method == "tools/list" and "cursor" not in params:
            return {"result": {"tools": list(self.tools)}}
        return error(-32602 if method in ("tools/list", "tools/call") else -32601)

    def post(self, http, message):
        """Replies to a POST. `message` is None when the body is not JSON."""
        if http.headers.get("MCP-Protocol-Version", self.revision) != self.revision:
            return http.reply(400)
        if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
            return http.reply(400)
        if "id" not in message or "method" not in message:
            return http.reply(202)
        if not isinstance(message["method"], str):
            return http.reply(400)
        outcome = self.answer(message["method"], message.get("params", {}))
        return self.respond(http, message, {"jsonrpc": "2.0", "id": message["id"], **outcome})

    def respond(self, http, request, response):
        http.reply(200, response)

    def handle(self, http):
        """Replies to any HTTP request."""
        if "Origin" in http.headers:
            return http.reply(403)
        if http.command != "POST":
            return http.reply(405)
        return self.post(http, http.message)

    def __enter__(self):
        self.httpd = _Server(("127.0.0.1", self.port), _Handler)
        self.httpd.script = self
        if self.tls:
            self.httpd.socket = self.tls.wrap_socket(self.httpd.socket, server_side=True)
        self.origin = f"http{'s' * bool(self.tls)}://127.0.0.1:{self.httpd.server_port}"
        self.url = self.target = f"{self.origin}/mcp"
        threading.Thread(target=self.httpd.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.httpd.shutdown()
        self.httpd.server_close()


class AnyVersion(Scripted):
    """Agrees to every version in `versions`, or to any at all when that is None."""

    versions = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")

    def answer(self, method, params):
        outcome = super().answer(method, params)
        if method == "initialize":
            asked = params.get("protocolVersion")
            agreed = self.versions is None or asked in self.versions
            outcome["result"]["protocolVersion"] = asked if agreed else self.versions[-1]
        return outcome

    def post(self, http, message):
        if self.versions is None or http.headers.get("MCP-Protocol-Version") in self.versions:
            del http.headers["MCP-Protocol-Version"]
        if isinstance(message, list) and message:  # 2025-03-26 requires batches
            asked = [member for member in message if "id" in member]
            answers = [
                {"jsonrpc": "2.0", "id": m["id"], **self.answer(m["method"], m.get("params", {}))}
                for m in asked
            ]
            return http.reply(200, answers) if answers else http.reply(202)
        return super().post(http, message)


class BarelyModern(Scripted):
    """The least of 2026-07-28. It speaks `versions`, or any at all when that is None."""

    versions = ("2026-07-28",)

    def post(self, http, message):
        del http.headers["MCP-Protocol-Version"]
        return super().post(http, message)

    def answer(self, method, params):
        asked = params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion")
        if asked is None or (self.versions and asked not in self.versions):
            return error(-32022)
        if method == "server/discover":
            listed = {"supportedVersions": self.versions or [asked]}
            outcome = {"result": {**listed, "capabilities": self.capabilities}}
        else:
            outcome = super().answer(method, params)
        outcome.get("result", {}).update(resultType="complete")
        return outcome


class WithSessions(Scripted):
    """Gives each `initialize` a session. `live` holds those that have not ended."""

    def __init__(self, **attributes):
        self.live, self.issued = set(), []
        super().__init__(**attributes)

    def handle(self, http):
        session = http.headers.get("Mcp-Session-Id")
        if session is not None and session not in self.live:
            return http.reply(404)
        in_its_version = http.headers.get("MCP-Protocol-Version", self.revision) == self.revision
        if http.command == "DELETE" and session and in_its_version:
            self.live.discard(session)
            return http.reply(200)
        return super().handle(http)

    def new_session(self):
        self.issued.append(session := uuid.uuid4().hex)
        self.live.add(session)
        return {"Mcp-Session-Id": session}

    def respond(self, http, request, response):
        http.reply(200, response, self.new_session() if request["method"] == "initialize" else {})


class OldSse(Scripted):
    """HTTP+SSE, with its stream at `url`."""

    revision = "2024-11-05"
    endpoint = "/messages?stream={}"

    def __init__(self, **attributes):
        self.streams = {}
        super().__init__(**attributes)

    def handle(self, http):
        if "Origin" in http.headers:
            return http.reply(403)
        if http.command == "GET":
            return http.stream(self.events())
        if not http.path.startswith("/messages"):
            return self.post_to_stream(http)
        return self.post(http, http.message)

    def post_to_stream(self, http):
        http.reply(405)

    def events(self):
        name, waiting = uuid.uuid4().hex, queue.SimpleQueue()
        self.streams[name] = waiting
        yield f"event: endpoint\ndata: {self.endpoint.format(name)}\n\n".encode()
        while not self.stopping.is_set():
            with suppress(queue.Empty):
                yield event(waiting.get(timeout=0.2))

    def respond(self, http, request, response):
        http.reply(202)
        self.streams[http.path.partition("=")[2]].put(response)


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # the prober hung up
            super().handle()

    def do_POST(self):
        self.body, self.message = self.rfile.read(int(self.headers.get("Content-Length", 0))), None
        with suppress(ValueError):
            self.message = json.loads(self.body)
            self.server.script.received.append(self.message)
        self.server.script.handle(self)

    do_GET = do_DELETE = do_OPTIONS = do_POST

    def reply(self, status, body=b"", headers=None, media_type="application/json"):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        typed = {"Content-Type": media_type} if body else {}
        self._head(status, {**typed, "Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def stream(self, chunks, headers=None, media_type="text/event-stream"):
        """A body of no stated length, which ends when `chunks` does."""
        self.close_connection = True
        self._head(200, {"Content-Type": media_type, "Connection": "close", **(headers or {})})
        for chunk in chunks:
            self.wfile.write(chunk)

    def hang_up(self):
        self.close_connection = True

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass
