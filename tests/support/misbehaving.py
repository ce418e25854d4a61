"""Servers that would exhaust a careless client. The tests and the benchmark both run them."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
import zlib

from support.scripted import AnyVersion, Scripted, event
from support.scripted_stdio import OnStdio, note

MIB = 2**20


def serving(script, transport, **attributes):
    return OnStdio(script, **attributes) if transport == "stdio" else script(**attributes)


class _BadList(AnyVersion):
    """Behaves until it is asked for its tools."""

    def respond(self, http, request, response):
        if request["method"] != "tools/list" or "error" in response:
            return super().respond(http, request, response)
        start = b'{"jsonrpc":"2.0","id":%s,"result":{"tools":[],"x":' % (
            json.dumps(request["id"]).encode()
        )
        return self.list_tools(http, start)

    def list_tools(self, http, start):
        http.reply(200, start + self.value() + b"}}")


class EndlessBody(_BadList):
    def list_tools(self, http, start):
        chunks = itertools.chain([start + b'"'], itertools.repeat(b"a" * MIB))
        http.stream(chunks, media_type="application/json")


class DrippingComments(_BadList):
    def list_tools(self, http, start):
        http.stream(b": wait\n\n" for _ in iter(lambda: self.stopping.wait(0.02), True))


class FloodOfComments(_BadList):
    def list_tools(self, http, start):
        http.stream(itertools.repeat(b": %s\n\n" % (b"a" * 1000) * 100))


class FloodOfRequests(_BadList):
    def list_tools(self, http, start):
        pings = ({"jsonrpc": "2.0", "id": f"s{n}", "method": "ping"} for n in itertools.count())
        on_http = hasattr(http, "path")
        http.stream(event(p) if on_http else json.dumps(p).encode() + b"\n" for p in pings)


class HugeEventIds(_BadList):
    def list_tools(self, http, start):
        http.stream(event(None, id=f"{n}{'a' * 8 * MIB}") for n in itertools.count())


class DeepNesting(_BadList):
    def value(self):
        return b"[" * 200_000 + b"]" * 200_000


class TinyValues(_BadList):
    def value(self):
        return b"[" + b"{}," * 5_000_000 + b"{}]"


class MostValues(_BadList):
    """As heavy as a message can be and still be read."""

    def value(self):
        return b"[" + b'{"a":{"b":{"c":"dd"}}},' * 124_000 + b"{}]"


class LongNumber(_BadList):
    def value(self):
        return b"9" * 1_000_000


class NotANumber(_BadList):
    def value(self):
        return b"[NaN,Infinity,-Infinity,1e999]"


class LargestMessage(_BadList):
    def value(self):
        return b'"%s"' % (b"a" * (16 * MIB - 200))


class LargeWithEmoji(_BadList):
    def value(self):
        return b'"%s%s"' % ("😀".encode(), b"a" * (16 * MIB - 200))


class CompressionBomb(_BadList):
    def list_tools(self, http, start):
        packer = zlib.compressobj(wbits=31)
        first = packer.compress(start + b'"') + packer.flush(zlib.Z_FULL_FLUSH)
        mebibyte = packer.compress(b"a" * MIB) + packer.flush(zlib.Z_FULL_FLUSH)
        http.reply(200, first + mebibyte * 1024, {"Content-Encoding": "gzip"})


class LoopingCursor(AnyVersion):
    def answer(self, method, params):
        if method == "tools/list":
            return {"result": {"tools": [], "nextCursor": self.after(params.get("cursor"))}}
        return super().answer(method, params)

    def after(self, cursor):
        return "b" if cursor == "a" else "a"


class EndlessPages(LoopingCursor):
    def after(self, cursor):
        return str(int(cursor) + 1) if str(cursor).isdecimal() else "1"


class LoneSurrogate(AnyVersion):
    tools = ({"name": "\ud800", "description": "\udfff", "inputSchema": {"\udc80": "\ud800"}},)

    def answer(self, method, params):
        outcome = super().answer(method, params)
        if method == "initialize":
            outcome["result"]["serverInfo"] = {"name": "a\ud800", "version": "\udc80"}
        return outcome


class Structured(AnyVersion):
    """Its tool `echo` returns a value that its output schema has to be applied to."""

    def answer(self, method, params):
        if method == "tools/list" and "cursor" not in params:
            schema = {"type": "object", "properties": {"text": self.schema}}
            tool = {"name": "echo", "inputSchema": schema, "outputSchema": schema}
            return {"result": {"tools": [tool]}}
        if method == "tools/call" and params.get("name") == "echo":
            value = {"text": "a" * 5_000 + "!"}
            content = [{"type": "text", "text": json.dumps(value)}]
            return {"result": {"content": content, "structuredContent": value}}
        return super().answer(method, params)


class CatastrophicPattern(Structured):
    schema = {"type": "string", "pattern": r"^(a+)+\1$"}  # noqa: RUF012


class RemoteReference(Structured):
    reference: str  # the URL of another server that the caller started

    @property
    def schema(self):
        return {"$ref": self.reference}


class FloodOnStderr(AnyVersion):
    def starting(self):
        def flood():
            while True:
                os.write(2, b"noise " * 10_000)

        threading.Thread(target=flood, daemon=True).start()


class IgnoresSigterm(Scripted):
    """It outlives its input too, and so does the child that it starts."""

    def starting(self):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        note(pid=subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(60)"]).pid)

    def finishing(self):
        time.sleep(60)


class DiesMidway(AnyVersion):
    """Gone for good from its first `tools/list`."""

    gone = False

    def handle(self, http):
        asked = isinstance(http.message, dict) and http.message.get("method") == "tools/list"
        self.gone = self.gone or asked or getattr(self, "launches", 1) > 1
        return self.fail(http) if self.gone else super().handle(http)

    def fail(self, http):
        http.hang_up()


class HangsMidway(DiesMidway):
    def fail(self, http):
        if hasattr(http, "path"):
            self.stopping.wait()


class OnlyGreets(HangsMidway):
    """Answers `initialize`, and never anything else."""

    def handle(self, http):
        greets = isinstance(http.message, dict) and http.message.get("method") == "initialize"
        return AnyVersion.handle(self, http) if greets else self.fail(http)
