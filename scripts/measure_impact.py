"""Runs real clients against each fault of the reference server, and writes what it did to them.

A client runs one errand against the server with and without the fault, at the newest revision of
each era that the probe has. Where the server sent the same bytes both times, the client never met
the fault, and nothing is written.
"""

import argparse
import asyncio
import json
import re
import sys
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import reduce
from itertools import product
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

from starlette import types as asgi

from mcpprobe.probes.catalogue import server_probes
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.reference.faults import all_faults
from mcpprobe.reference.faults.kit import Edit, edit_result
from mcpprobe.reference.fixtures import load
from mcpprobe.reference.hosting import hosting
from mcpprobe.reference.server import Parts
from mcpprobe.reference.stdio import serve_stdio
from mcpprobe.reference.web import Web
from mcpprobe.runner.demonstration import stages
from mcpprobe.spec.revisions import HANDSHAKE, MODERN
from mcpprobe.spec.terms import Level, Scope, Transport

PROJECT = Path(__file__).resolve().parents[1]
TABLE = PROJECT / "src/mcpprobe/findings/impact.json"

_SURVEY_PY, _SURVEY_JS = "fixtures/python/survey.py", "fixtures/typescript/survey.js"
SDKS = {
    "python-sdk-1": ["fixtures/python/.venv/python-sdk-1/bin/python", "-E", _SURVEY_PY],
    "python-sdk-2": [sys.executable, "-E", _SURVEY_PY],
    "typescript-sdk-1": ["node", _SURVEY_JS, "1"],
    "typescript-sdk-2": ["node", _SURVEY_JS, "2"],
}

Outcomes = dict[str, dict[str, Any]]  # by step: its value or its error
Effect = list[str]  # the impact, and what happened


class Step(NamedTuple):
    method: str
    params: dict[str, Any]
    impact: str  # when it fails
    effect: str


def _call(name: str, effect: str = "fails a tool call", **arguments: Any) -> Step:
    return Step("tools/call", {"name": name, "arguments": arguments}, "breaks", effect)


_READ, _GET = "cannot read a resource", "cannot get a prompt"
_COMPLETE = {
    "ref": {"type": "ref/prompt", "name": "translate"},
    "argument": {"name": "language", "value": "F"},
}
ERRAND = {
    "tools": Step("tools/list", {}, "breaks", "lists none of the tools"),
    "level": Step("logging/setLevel", {"level": "debug"}, "degrades", "cannot set the log level"),
    "echo": _call("echo", text="hello"),
    "add": _call("add", a=1, b=2),
    "locate": _call("locate", region="north", floor=42),
    "confirm": _call("confirm", "fails a call that asks the user"),
    "consult": _call("consult", "fails a call that asks for roots and sampling"),
    "touch": _call("touch"),
    "fail": _call("fail", "gets an exception in place of a tool's error")._replace(
        impact="degrades"
    ),
    "unknown": _call("no_such_tool"),
    "resources": Step("resources/list", {}, "breaks", "lists none of the resources"),
    "templates": Step("resources/templates/list", {}, "breaks", "lists none of the templates"),
    "text": Step("resources/read", {"uri": "fixture://notes/welcome"}, "breaks", _READ),
    "blob": Step("resources/read", {"uri": "fixture://data/bytes"}, "breaks", _READ),
    "missing": Step("resources/read", {"uri": "fixture://notes/missing"}, "breaks", _READ),
    "prompts": Step("prompts/list", {}, "breaks", "lists none of the prompts"),
    "tour": Step("prompts/get", {"name": "tour"}, "breaks", _GET),
    "complete": Step("completion/complete", _COMPLETE, "degrades", "gets no completions"),
    "ping": Step("ping", {}, "degrades", "fails a ping"),
}

# Session ids, tokens, times and ports, which differ from one run to the next.
_VOLATILE = re.compile(r"0\.1(:|%3A)\d+|(?=[\w=-]*\d)[\w=-]{16,}|[\w=-]{30,}|\d\d:\d\d:[\d.]+")


@dataclass
class Recorded:
    """An ASGI application that keeps what the one inside it is asked, and all that it sends."""

    app: asgi.ASGIApp
    methods: set[str] = field(default_factory=set)
    sent: set[str] = field(default_factory=set)

    async def __call__(self, scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
        asked = scope["method"]

        async def receiving() -> asgi.Message:
            nonlocal asked
            message = await receive()
            if method := re.search(rb'"method": ?"([^"]+)"', message.get("body", b"")):
                self.methods.add(asked := method[1].decode())
            return message

        async def sending(message: asgi.Message) -> None:
            headers = [b"%b: %b" % h for h in message.get("headers", ()) if b"length" not in h[0]]
            lines = [*headers, *message.get("body", b"").splitlines()]
            texts = [str(message.get("status")), *(x.decode(errors="replace") for x in lines)]
            self.sent |= {f"{asked} {_VOLATILE.sub('', t)}" for t in texts if t[:3] != "id:"}
            await send(message)

        await self.app(scope, receiving, sending)


def _null(*path: str | int) -> Edit:
    def edit(result: Any) -> None:
        reduce(getitem, path[:-1], result)[path[-1]] = None

    return edit


# What a malformed result costs depends on whose result it is, so this one fault is tried in each.
_SHAPES = "schema.message-valid"
_MISSHAPEN = {
    "initialize": _null("instructions"),
    "server/discover": _null("instructions"),
    "tools/list": _null("tools", 0, "description"),
    "tools/call": _null("isError"),
    "resources/list": _null("resources", 0, "description"),
    "resources/templates/list": _null("resourceTemplates", 0, "description"),
    "resources/read": _null("contents", 0, "mimeType"),
    "prompts/list": _null("prompts", 0, "description"),
    "prompts/get": _null("description"),
    "completion/complete": _null("completion", "total"),
}
for _method, _edit in _MISSHAPEN.items():
    edit_result(f"{_SHAPES}:{_method}", _method, _edit)


def faults_of(probe: Probe) -> list[str]:
    return [f"{_SHAPES}:{method}" for method in _MISSHAPEN] if probe.id == _SHAPES else [probe.id]


def parts_at(fixture: str, revision: str) -> Parts:
    """The fixture, speaking this revision alone."""
    name, _, probe = fixture.partition("+")
    modern = revision in MODERN
    profile = replace(
        load(name).profile, modern=modern, handshake_revisions=(revision,) * (not modern)
    )
    return Parts(profile, all_faults()[probe].part if probe else None)


class Tried(NamedTuple):
    outcomes: Outcomes
    traffic: Recorded | None  # none on stdio, whose faults every client meets


class SdkClient:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    async def reply(self) -> Any:
        assert self._process.stdout
        return json.loads(await self._process.stdout.readline())

    async def errand(self, where: dict[str, Any]) -> Outcomes:
        assert self._process.stdin
        steps = {name: step[:2] for name, step in ERRAND.items()}
        self._process.stdin.write(json.dumps({**where, "steps": steps}).encode() + b"\n")
        outcomes: Outcomes = await self.reply()
        return outcomes


@asynccontextmanager
async def sdk_client(name: str) -> AsyncIterator[SdkClient]:
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        *SDKS[name], cwd=PROJECT, stdin=pipe, stdout=pipe, stderr=nowhere
    )
    try:
        yield SdkClient(process)
    finally:
        assert process.stdin
        process.stdin.close()
        await process.wait()


async def tried(client: SdkClient, fixture: str, revision: str, transport: Transport) -> Tried:
    if transport is Transport.STDIO:
        command = [sys.executable, __file__, "--serve", fixture, revision]
        return Tried(await client.errand({"command": command}), None)
    parts = parts_at(fixture, revision)
    async with hosting(traffic := Recorded(parts[Web](parts)), transport) as url:
        return Tried(await client.errand({"url": url}), traffic)


def effects(healthy: Outcomes, faulty: Outcomes) -> Iterator[Effect]:
    if "connect" not in faulty:
        yield ["breaks", "cannot connect"]
    for name, step in ERRAND.items():
        if "value" not in healthy.get(name, {}):
            continue
        was, now = healthy[name]["value"], faulty.get(name, {}).get("value")
        if "value" not in faulty.get(name, {}):
            yield [step.impact, step.effect]
        elif isinstance(was, list) and set(was) - set(now or ()):
            yield ["breaks", f"loses some of the {name}"]
        elif isinstance(was, dict) and now and now["isError"] > was["isError"]:
            yield [step.impact, step.effect]
        elif isinstance(was, dict) and now and now["progress"] < was["progress"]:
            yield ["degrades", "misses progress reports"]


def effect_of(healthy: Tried, faulty: Tried) -> Effect | None:
    """The gravest, or None when the client never met the fault."""
    if found := list(effects(healthy.outcomes, faulty.outcomes)):
        return min(found, key=lambda effect: effect[0] != "breaks")
    if healthy.traffic and faulty.traffic and healthy.traffic.sent == faulty.traffic.sent:
        return None
    return ["tolerated", "works as without the fault"]


def measurable() -> list[Probe]:
    """Those that can be a finding."""
    return [
        probe
        for probe in server_probes().values()
        if probe.id in all_faults()
        and (probe.level is not Level.MAY or probe.scope is Scope.INTEROP)
    ]


async def measure(name: str, probes: Iterable[Probe]) -> dict[str, Any]:
    """One client's part of the table."""
    controls: dict[tuple[str, str, Transport], Tried] = {}
    faults: dict[str, dict[str, Effect]] = {}
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(sdk_client(name))
        version = await client.reply()
        for revision in (HANDSHAKE[-1], MODERN[-1]):
            stage = ("dual", revision, Transport.HTTP)
            controls[stage] = await tried(client, *stage)
        spoken = {key[1]: t.traffic for key, t in controls.items() if "connect" in t.outcomes}
        for probe in probes:
            for fault, stage in product(faults_of(probe), stages(probe)):
                fixture, revision, transport = stage
                controls[stage] = controls.get(stage) or await tried(client, *stage)
                if "connect" not in controls[stage].outcomes:
                    continue
                faulty = await tried(client, f"{fixture}+{fault}", revision, transport)
                if effect := effect_of(controls[stage], faulty):
                    faults.setdefault(fault, {})[revision] = effect
                    print(name, fault, revision, *effect, file=sys.stderr)
    return {
        "client": name.rpartition("-")[0],
        "version": version,
        "measured": datetime.now(UTC).date().isoformat(),
        "asks_for": list(spoken),
        "methods": sorted({m for traffic in spoken.values() if traffic for m in traffic.methods}),
        "faults": faults,
    }


def write(table: dict[str, dict[str, Any]], path: Path) -> None:
    """A line for each fault, so that a renewal reads well as a diff."""
    text = json.dumps(table, indent=1, sort_keys=True)
    path.write_text(re.sub(r"\n {4,}|\n {3}(?=[]}])", " ", text) + "\n", encoding="utf-8")


async def renew(names: list[str], only: list[str], path: Path) -> None:
    table = json.loads(path.read_bytes()) if path.exists() else {}
    probes = [probe for probe in measurable() if not only or probe.id in only]
    parts = await asyncio.gather(*(measure(name, probes) for name in names))
    for name, part in zip(names, parts, strict=True):
        if only and name in table:
            if table[name]["version"] != part["version"]:
                sys.exit(f"{name} is now {part['version']}. Measure every fault again.")
            kept = {
                id_: row
                for id_, row in table[name]["faults"].items()
                if id_.partition(":")[0] not in only
            }
            part = table[name] | {"faults": kept | part["faults"]}
        table[name] = part
    write(table, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("probes", nargs="*", metavar="PROBE", help="by default, every one")
    parser.add_argument("--client", action="append", choices=SDKS, help="by default, every one")
    parser.add_argument("--table", type=Path, default=TABLE, help="by default, the package's")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve_stdio(parts_at(*arguments.serve))
    elif unknown := set(arguments.probes) - {probe.id for probe in measurable()}:
        parser.error(f"{unknown.pop()} has no fault that could be a finding")
    else:
        asyncio.run(renew(arguments.client or list(SDKS), arguments.probes, arguments.table))


if __name__ == "__main__":
    main()
