"""A proxy that changes one thing in a server's replies over Streamable HTTP.

Without a mutant it changes nothing, and notes each place that a mutant could change.
"""

import json
import socket
import threading
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple
from urllib.parse import urlsplit

from support.scripted import Scripted

OPERATIONS = ("drop", "empty", "retype", "rename")
HEADER, STATUS = "header", "status"

_OWN_HEADERS = ("connection", "content-length", "transfer-encoding", "keep-alive", "date", "server")
_PROTOCOL_CODES = (-32020, -32021, -32022)
# These hold a server's own data, which is changed as a whole and one level down.
_DATA = ("inputSchema", "outputSchema", "structuredContent")


class Mutant(NamedTuple):
    kind: str  # of message, as `kind_of` names it; or HEADER or STATUS
    path: tuple[str, ...]  # "*" stands for every item of an array
    operation: str

    def __str__(self):
        return f"{self.operation} {self.kind}: {'.'.join(self.path)}"


def kind_of(message, asked):
    """`asked` is the method of the request that the message came for."""
    if "method" in message:
        return message["method"]
    if "error" in message:
        code = message["error"].get("code")
        return f"error {code}" if code in _PROTOCOL_CODES else "error"
    type_ = message["result"].get("resultType", "complete")
    return f"{asked if type_ == 'complete' else type_} result"


def paths_in(value, path=()):
    if isinstance(value, list):
        for item in value:
            yield from paths_in(item, (*path, "*"))
    elif isinstance(value, dict) and not set(path[:-1]) & set(_DATA):
        for name, member in value.items():
            yield (*path, name)
            yield from paths_in(member, (*path, name))


def mutate(value, path, operation):
    """Changes each member at `path`, in place."""
    step, *rest = path
    if step == "*":
        for item in value if isinstance(value, list) else ():
            mutate(item, rest, operation)
    elif not isinstance(value, dict) or step not in value:
        return
    elif rest:
        mutate(value[step], rest, operation)
    elif operation == "drop":
        del value[step]
    elif operation == "rename":
        value[step + "_"] = value.pop(step)
    elif operation == "empty":
        value[step] = None if value[step] is None else type(value[step])()
    else:
        retyped = {str: 7, dict: [value[step]], list: {"items": value[step]}}
        value[step] = retyped.get(type(value[step]), json.dumps(value[step]))


class MutatingProxy(Scripted):
    """`samples` has, by kind and path, the messages that had such a member."""

    mutant = None

    def __init__(self, upstream):
        super().__init__()
        self.upstream, self.samples = urlsplit(upstream), {}

    def handle(self, http):
        headers = {k: v for k, v in http.headers.items() if k.lower() not in _OWN_HEADERS}
        if self.origin.endswith(headers["Host"]):
            headers["Host"] = self.upstream.netloc
        connection = HTTPConnection(self.upstream.netloc)
        http.hang_up()
        try:
            connection.request(http.command, self.upstream.path, http.body or None, headers)
            threading.Thread(target=_follow, args=(http, connection.sock), daemon=True).start()
            with suppress(HTTPException):  # the client hung up, and so did we
                self.relay(connection.getresponse(), http)
        finally:
            connection.close()

    def relay(self, reply, http):
        asked = http.message.get("method") if isinstance(http.message, dict) else None
        headers = {k.lower(): v for k, v in reply.getheaders() if k.lower() not in _OWN_HEADERS}
        is_stream = "event-stream" in headers.get("content-type", "")
        status, body = reply.status, b"" if is_stream else reply.read()
        if status < 300:
            for name in list(headers):
                self.change_header(
                    headers, name, "stream" if is_stream else "body" if body else "empty"
                )
        if status != 200:
            code = next((f" with {c}" for c in _PROTOCOL_CODES if b"%d" % c in body), "")
            status = 200 if self.meets(STATUS, (f"{status}{code}",)) else status
        http.send_response(status)
        for name, value in {**headers, "connection": "close"}.items():
            http.send_header(name, value)
        http.end_headers()
        http.wfile.write(self.changed(body, asked))
        for line in reply if is_stream else ():
            is_data = line.startswith(b"data: {")
            http.wfile.write(b"data: %s\n" % self.changed(line[6:-1], asked) if is_data else line)

    def meets(self, kind, path):
        if self.mutant is None:
            self.samples.setdefault((kind, path), [])
        return self.mutant is not None and self.mutant[:2] == (kind, path)

    def change_header(self, headers, name, reply):
        if self.meets(HEADER, (reply, name)):
            mutate(headers, (name,), self.mutant.operation)
            if self.mutant.operation == "retype":
                headers[name] = "text/plain; a b"

    def changed(self, raw, asked):
        try:
            message = json.loads(raw)
            kind = kind_of(message, asked)
        except (ValueError, TypeError, KeyError):
            return raw.strip()
        if self.mutant is None:
            for path in set(paths_in(message)):
                self.samples.setdefault((kind, path), []).append(message)
        elif self.mutant.kind == kind:
            mutate(message, self.mutant.path, self.mutant.operation)
        return json.dumps(message).encode()


def _follow(http, upstream):
    """Hangs up on the server when the client hangs up."""
    with suppress(OSError):
        http.connection.recv(1, socket.MSG_PEEK)
    with suppress(OSError):
        upstream.shutdown(socket.SHUT_RDWR)
