"""Runs real clients against each fault of the reference server, and writes what it did to them.

A client runs one errand against the server with and without the fault, at the newest revision of
each era that the probe has. Where the server sent the same bytes both times, the client never met
the fault, and nothing is written.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Set
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import reduce
from itertools import product
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

from errands import HOST_STEPS, HOSTS, SDKS, Client, Effect, HostClient, Outcomes, hosts, sdk_client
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
from mcpprobe.spec.terms import Transport

PROJECT = Path(__file__).resolve().parents[1]
TABLE = PROJECT / "src/mcpprobe/findings/impact.json"

Stage = tuple[str, str, Transport]  # a fixture, and how it is reached
TOLERATED = Effect("tolerated", "works as without the fault")

# These faults take away more than their rule is about, so a client's failure would say nothing.
_CONFOUNDED = (
    "auth.as-metadata-at-origin",
    "auth.as-metadata-rfc8414",
    "lifecycle.version-echo",
    "tasks.legacy.list-needs-identity",
    "tools.embedded-resource-capability",
)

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
    """The fixture, speaking this revision alone. Paging has a fault of its own, so it has none."""
    name, _, probe = fixture.partition("+")
    modern = revision in MODERN
    profile = replace(
        load(name).profile,
        tools_per_page=100,
        modern=modern,
        handshake_revisions=(revision,) * (not modern),
    )
    return Parts(profile, all_faults()[probe].part if probe else None)


class Tried(NamedTuple):
    outcomes: Outcomes | None  # None when the trial gave no verdict
    sent: Set[str]  # each line that the server sent
    methods: Set[str] = frozenset()

    @property
    def connected(self) -> bool:
        return "connect" in (self.outcomes or {})


async def tried(client: Client, fixture: str, revision: str, transport: Transport) -> Tried:
    if transport is Transport.STDIO:
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, "stdout")).touch()
            command = [sys.executable, __file__, "--serve", fixture, revision, str(copy)]
            outcomes = await client.errand(command)
            return Tried(outcomes, set(_VOLATILE.sub("", copy.read_text("utf-8")).splitlines()))
    parts = parts_at(fixture, revision)
    async with hosting(traffic := Recorded(parts[Web](parts)), transport) as url:
        return Tried(await client.errand(url), traffic.sent, traffic.methods)


def serve(fixture: str, revision: str, copy: str) -> None:
    """On stdio, with a copy of all that is written."""
    tee = subprocess.Popen(["tee", "-a", copy], stdin=subprocess.PIPE)
    assert tee.stdin
    os.dup2(tee.stdin.fileno(), sys.stdout.fileno())
    serve_stdio(parts_at(fixture, revision))


class Bench:
    """One client, and how it fares with each server that has no fault."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._controls: dict[Stage, Tried] = {}

    async def control(self, stage: Stage) -> Tried:
        if stage not in self._controls:
            self._controls[stage] = await tried(self.client, *stage)
        return self._controls[stage]

    async def effect(self, fault: str, stage: Stage) -> Effect | None:
        """The gravest, or None when the client never met the fault or gave no verdict."""
        healthy = await self.control(stage)
        if not healthy.connected:
            return None
        faulty = await tried(self.client, f"{stage[0]}+{fault}", *stage[1:])
        if faulty.outcomes is None:
            return None
        if found := list(self.client.effects(healthy.outcomes or {}, faulty.outcomes)):
            return min(found, key=lambda effect: effect.impact != "breaks")
        return None if healthy.sent == faulty.sent else TOLERATED


def measurable() -> list[Probe]:
    """Those that can be a finding."""
    probes = (probe for probe in server_probes().values() if probe.fix and stages(probe))
    return [probe for probe in probes if probe.id not in _CONFOUNDED]


async def trials(probes: Iterable[Probe], for_hosts: bool) -> list[tuple[Probe, str, Stage]]:
    """A host is slow, so it is spared the faults that lie outside its errand."""
    every = [(p, *pair) for p in probes for pair in product(faults_of(p), stages(p))]
    if not for_hosts:
        return every
    async with sdk_client("typescript-sdk-2", HOST_STEPS) as scout:
        bench, met = Bench(scout), []
        for probe, fault, stage in every:
            # A host gets its token from the tap, and never signs in.
            if stage[0] != "oauth" and await bench.effect(fault, stage):
                met.append((probe, fault, stage))
    return met


async def measure(name: str, chosen: list[tuple[Probe, str, Stage]]) -> dict[str, Any]:
    """One client's part of the table."""
    faults: dict[str, dict[str, list[str]]] = {}
    async with sdk_client(name) if name in SDKS else nullcontext(HostClient(name)) as client:
        bench = Bench(client)
        eras = {
            r: await bench.control(("dual", r, Transport.HTTP)) for r in (HANDSHAKE[-1], *MODERN)
        }
        if not any(control.connected for control in eras.values()):
            sys.exit(f"{name} does not work with the server that has no fault.")
        for probe, fault, stage in chosen:
            if effect := await bench.effect(fault, stage):
                # A rule's fault sits in one method's reply. Another server has it in another.
                is_movable = probe.judges and effect.step and fault == probe.id
                words = "fails {method}" if is_movable else effect.words
                faults.setdefault(fault, {})[stage[1]] = [effect.impact, words]
                print(name, fault, stage[1], effect.impact, words, file=sys.stderr)
    return {
        "client": name.rpartition("-")[0] if name in SDKS else name,
        "version": client.version,
        "measured": datetime.now(UTC).date().isoformat(),
        "asks_for": client.asks_for or [r for r, control in eras.items() if control.connected],
        "methods": sorted({method for control in eras.values() for method in control.methods}),
        "faults": faults,
    }


def write(name: str, part: dict[str, Any], only: list[str], path: Path) -> None:
    """A line for each fault, so that a renewal reads well as a diff."""
    table = json.loads(path.read_bytes()) if path.exists() else {}
    if only and name in table:
        if table[name]["version"] != part["version"]:
            sys.exit(f"{name} is now {part['version']}. Measure every fault again.")
        kept = {f: row for f, row in table[name]["faults"].items() if f.split(":")[0] not in only}
        part = table[name] | {"faults": kept | part["faults"]}
    text = json.dumps(table | {name: part}, indent=1, sort_keys=True)
    path.write_text(re.sub(r"\n {4,}|\n {3}(?=[]}])", " ", text) + "\n", encoding="utf-8")


async def renew(names: list[str], only: list[str], path: Path) -> None:
    probes = [probe for probe in measurable() if not only or probe.id in only]
    chosen = {kind: await trials(probes, kind) for kind in {name in HOSTS for name in names}}

    async def one(name: str) -> None:
        write(name, await measure(name, chosen[name in HOSTS]), only, path)

    await asyncio.gather(*map(one, names))


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("probes", nargs="*", metavar="PROBE", help="by default, every one")
    parser.add_argument("--client", action="append", choices=[*SDKS, *HOSTS], help="or every one")
    parser.add_argument("--table", type=Path, default=TABLE, help="by default, the package's")
    parser.add_argument("--serve", nargs=3, help=argparse.SUPPRESS)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    names = arguments.client or [*SDKS, *HOSTS]
    if arguments.serve:
        serve(*arguments.serve)
    elif unknown := set(arguments.probes) - {probe.id for probe in measurable()}:
        parser.error(f"{unknown.pop()} has no fault that can be measured")
    elif set(names) & set(HOSTS) and not arguments.isolated:
        again = [sys.executable, __file__, "--isolated", *sys.argv[1:]]
        return hosts.missing() or hosts.isolated(again, capture_output=False).returncode
    else:
        asyncio.run(renew(names, arguments.probes, arguments.table))
    return 0


if __name__ == "__main__":
    sys.exit(main())
