"""Runs real clients against each fault of the reference server, and writes what it did to them.

A client runs one errand against the server with and without the fault, at the newest revision of
each era that the probe has. Where the server sent the same bytes both times, the client never met
the fault, and nothing is written. A run that was cut short goes on where it stopped.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Set
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import reduce
from itertools import product
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

from errands import (
    HOST_STEPS,
    HOSTS,
    SDKS,
    Client,
    Effect,
    HostClient,
    Outcomes,
    hosts,
    sdk_client,
)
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

Stage = tuple[str, str, Transport]  # a fixture, the revisions that it speaks, and its transport
Rows = dict[str, dict[str, list[str]]]  # the impact and its words, by fault and revision
SDK_SCOUT = "typescript-sdk-2"
_EVERY_HOST_SPEAKS = "2025-06-18"
_AMPLE_SECONDS = 90.0
TOLERATED = Effect("tolerated", "works as without the fault")

# These faults take away more than their rule is about, so a client's failure would say nothing.
_CONFOUNDED = (
    "auth.as-metadata-at-origin",
    "auth.as-metadata-rfc8414",
    "lifecycle.version-echo",
    "skills.resource-metadata",
    "tasks.legacy.list-needs-identity",
    "tools.embedded-resource-capability",
)
# These need a browser, load, a wait or a second client, or get their impact from the hosts' runs.
_OUT_OF_REACH = (
    "deployment.concurrent-sessions",
    "deployment.cors",
    "deployment.rate-limit",
    "deployment.session-isolation",
    "deployment.start-up",
    "interop.host-requests",
    "interop.older-revision",
)
# An SDK leaves it to its user to list the tools again, so this says nothing of an SDK.
_FOR_HOSTS_ONLY = ("interop.tools-listed-up-front",)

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


# What a malformed result costs depends on whose result it is, so these faults are tried in each.
_SHAPES, _DISCOVER = "schema.message-valid", "server/discover"
_VARIANTS: dict[str, dict[str, Edit]] = {
    _SHAPES: {
        "initialize": _null("instructions"),
        _DISCOVER: _null("instructions"),
        "tools/list": _null("tools", 0, "description"),
        "tools/call": _null("isError"),
        "resources/list": _null("resources", 0, "description"),
        "resources/templates/list": _null("resourceTemplates", 0, "description"),
        "resources/read": _null("contents", 0, "mimeType"),
        "prompts/list": _null("prompts", 0, "description"),
        "prompts/get": _null("description"),
        "completion/complete": _null("completion", "total"),
    },
    **{
        probe: dict.fromkeys((_DISCOVER, "tools/list"), edit)
        for probe, edit in {
            "caching.hints-present": lambda r: [r.pop("ttlMs"), r.pop("cacheScope")],
            "caching.scope-values": lambda r: r.update(cacheScope="shared"),
            "caching.ttl-non-negative": lambda r: r.update(ttlMs=-1),
            "result.type-known": lambda r: r.update(resultType="done"),
            "result.type-present": lambda r: r.pop("resultType"),
        }.items()
    },
}
for _probe, _edits in _VARIANTS.items():
    for _method, _edit in _edits.items():
        edit_result(f"{_probe}:{_method}", _method, _edit)


def faults_of(probe: Probe) -> list[str]:
    variants = [f"{probe.id}:{method}" for method in _VARIANTS.get(probe.id, ())]
    return variants if probe.id == _SHAPES else [probe.id, *variants]


def parts_at(fixture: str, revisions: str) -> Parts:
    """The fixture, speaking these revisions alone. Paging has its own fault, so it has none."""
    name, _, probe = fixture.partition("+")
    profile = replace(
        load(name).profile,
        tools_per_page=100,
        modern=not set(revisions.split()).isdisjoint(MODERN),
        handshake_revisions=tuple(r for r in revisions.split() if r in HANDSHAKE),
    )
    return Parts(profile, all_faults()[probe].part if probe else None)


class Tried(NamedTuple):
    outcomes: Outcomes | None  # None when the trial gave no verdict
    sent: Set[str]  # each line that the server sent
    methods: Set[str]
    seconds: float

    @property
    def connected(self) -> bool:
        return "connect" in (self.outcomes or {})


async def tried(client: Client, stage: Stage, patience: float) -> Tried:
    (fixture, revision, transport), began = stage, time.monotonic()
    if transport is Transport.STDIO:
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, "stdout")).touch()
            command = [sys.executable, __file__, "--serve", fixture, revision, str(copy)]
            outcomes = await client.errand(command, patience)
            sent = set(_VOLATILE.sub("", copy.read_text("utf-8")).splitlines())
            return Tried(outcomes, sent, set(), time.monotonic() - began)
    parts = parts_at(fixture, revision)
    async with hosting(traffic := Recorded(parts[Web](parts)), transport) as url:
        outcomes = await client.errand(url, patience)
        return Tried(outcomes, traffic.sent, traffic.methods, time.monotonic() - began)


def serve(fixture: str, revision: str, copy: str) -> None:
    """On stdio, with a copy of all that is written."""
    tee = subprocess.Popen(["tee", "-a", copy], stdin=subprocess.PIPE)
    assert tee.stdin
    os.dup2(tee.stdin.fileno(), sys.stdout.fileno())
    serve_stdio(parts_at(fixture, revision))


class UnsteadyError(Exception):
    """The trials of one fault did not agree, or gave no verdict."""


class Bench:
    """One client, and how it fares with each server that has no fault."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._controls: dict[Stage, Tried] = {}
        self._effects: dict[tuple[str, Stage], Effect | None] = {}

    async def control(self, stage: Stage) -> Tried:
        if stage not in self._controls:
            self._controls[stage] = await tried(self.client, stage, _AMPLE_SECONDS)
        return self._controls[stage]

    async def works(self, stage: Stage) -> bool:
        """The client connects, and gets tools."""
        trial = await self.control(stage)
        return trial.connected and not self._harm(trial, trial)

    async def effect(self, fault: str, stage: Stage) -> Effect | None:
        """The gravest, or None when the client never met the fault."""
        if (fault, stage) not in self._effects:
            self._effects[fault, stage] = await self._settled(fault, stage)
        return self._effects[fault, stage]

    async def _settled(self, fault: str, stage: Stage) -> Effect | None:
        """Harm in a trial that was slow enough to hold a timeout may be a busy machine's doing.

        It counts when it happens again, straight after the server with no fault has worked, and
        though each step may now take several times as long as that whole errand did.
        """
        healthy = await self.control(stage)
        if healthy.outcomes is None or (
            healthy.seconds >= _AMPLE_SECONDS and not healthy.connected
        ):
            del self._controls[stage]
            raise UnsteadyError
        if not await self.works(stage):
            return None
        patience, suspected = self.client.usual_seconds, None
        for _ in range(3):
            faulty = await tried(self.client, (f"{stage[0]}+{fault}", *stage[1:]), patience)
            harm = self._harm(healthy, faulty)
            if faulty.outcomes is not None and harm is None:
                return None if healthy.sent == faulty.sent else TOLERATED
            if harm and (harm == suspected or not self.client.may_be_late(harm, faulty.seconds)):
                return harm
            again = await tried(self.client, stage, _AMPLE_SECONDS)
            suspected = harm if again.connected and not self._harm(healthy, again) else None
            patience = max(patience, 4 * again.seconds)
        raise UnsteadyError

    def _harm(self, healthy: Tried, other: Tried) -> Effect | None:
        if healthy.outcomes is None or other.outcomes is None:
            return None
        found = self.client.effects(healthy.outcomes, other.outcomes)
        return min(found, key=lambda effect: effect.impact != "breaks", default=None)


def measurable() -> dict[str, Probe]:
    """Those that can be a finding."""
    probes = (probe for probe in server_probes().values() if probe.fix and stages(probe))
    return {probe.id: probe for probe in probes if probe.id not in (*_CONFOUNDED, *_OUT_OF_REACH)}


async def rows_of(probe: Probe, bench: Bench, scout: Bench | None) -> Rows:
    """A host is slow, so it is spared the faults that its scout does not meet on its errand."""
    rows: Rows = {}
    if probe.id in _FOR_HOSTS_ONLY and not scout:
        return rows
    for fault, (fixture, newest, transport) in product(faults_of(probe), stages(probe)):
        # A host may refuse a newer revision than it asks for.
        own = (r for r in bench.client.asks_for or () if r in probe.revisions and r < newest)
        stage = fixture, newest if newest in MODERN else max(own, default=newest), transport
        # A host gets its token from the tap, and never signs in.
        if scout and not (await bench.control(("dual", stage[1], Transport.HTTP))).connected:
            continue
        if scout and (fixture == "oauth" or not await scout.effect(fault, stage)):
            continue
        if effect := await bench.effect(fault, stage):
            # A rule's fault sits in one method's reply. Another server has it in another.
            is_movable = probe.judges and effect.step and fault == probe.id
            words = "fails {method}" if is_movable else effect.words
            row = rows.setdefault(fault, {})[stage[1]] = [effect.impact, words]
            if newest in MODERN and effect.impact == "breaks" and "discover" in fault:
                both = f"{fixture}+{fault}", f"{HANDSHAKE[-1]} {newest}", transport
                if await bench.works(both):
                    row += ["degrades", "falls back on the handshake era"]
    return rows


async def described(name: str, bench: Bench) -> dict[str, Any]:
    """One client's part of the table, but for the faults."""
    handshake = HANDSHAKE[-1] if name in SDKS else _EVERY_HOST_SPEAKS
    eras = {r: await bench.control(("dual", r, Transport.HTTP)) for r in (handshake, *MODERN)}
    if not any(control.connected for control in eras.values()):
        sys.exit(f"{name} does not work with the server that has no fault.")
    return {
        "client": name.rpartition("-")[0] if name in SDKS else name,
        "version": bench.client.version,
        "measured": datetime.now(UTC).date().isoformat(),
        "asks_for": bench.client.asks_for or [r for r, tried in eras.items() if tried.connected],
        "methods": sorted({method for control in eras.values() for method in control.methods}),
    }


def save(path: Path, name: str, client: dict[str, Any], probe: str, rows: Rows) -> None:
    """A line for each fault, so that a renewal reads well as a diff."""
    table = json.loads(path.read_bytes()) if path.exists() else {}
    is_same = name in table and table[name]["version"] == client["version"]
    before = table[name]["faults"] if is_same else {}
    kept = {fault: row for fault, row in before.items() if fault.partition(":")[0] != probe}
    text = json.dumps(table | {name: client | {"faults": kept | rows}}, indent=1, sort_keys=True)
    fresh = path.with_suffix(".new")
    fresh.write_text(re.sub(r"\n {4,}|\n {3}(?=[]}])", " ", text) + "\n", encoding="utf-8")
    fresh.replace(path)


async def renew(names: list[str], only: list[str], path: Path) -> int:
    """The table is saved after each probe, and a file beside it lists those that are done."""
    every, progress = measurable(), path.with_suffix(".progress")
    wanted = {f"{name} {probe}" for name, probe in product(names, only or every)}
    done = set(progress.read_text("utf-8").splitlines()) if progress.exists() else set()
    was = json.loads(path.read_bytes()) if path.exists() else {}
    async with AsyncExitStack() as stack:
        benches, scout, clients = {}, None, {}
        if set(names) & set(HOSTS):
            scout = Bench(await stack.enter_async_context(sdk_client(SDK_SCOUT, HOST_STEPS)))
        for name in names:
            own = sdk_client(name) if name in SDKS else nullcontext(HostClient(name))
            benches[name] = Bench(await stack.enter_async_context(own))
            now = clients[name] = await described(name, benches[name])
            if only and was.get(name, now)["version"] != now["version"]:
                sys.exit(f"{name} is now {now['version']}. Measure every fault again.")
        for probe, name in product(only or every, names):
            if (task := f"{name} {probe}") in done:
                continue
            with suppress(UnsteadyError):
                rows = await rows_of(every[probe], benches[name], scout if name in HOSTS else None)
                save(path, name, clients[name], probe, rows)
                done.add(task)
                progress.write_text("\n".join(sorted(done)), encoding="utf-8")
                print(task, *rows.values(), file=sys.stderr)
    if left := sorted(wanted - done):
        print(f"No steady result for {', '.join(left)}. Run this again.", file=sys.stderr)
        return 1
    progress.unlink()
    return 0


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
    elif unknown := set(arguments.probes) - measurable().keys():
        parser.error(f"{unknown.pop()} has no fault that can be measured")
    elif set(names) & set(HOSTS) and not arguments.isolated:
        again = [sys.executable, __file__, "--isolated", *sys.argv[1:]]
        return hosts.missing() or hosts.isolated(again, capture_output=False).returncode
    else:
        return asyncio.run(renew(names, arguments.probes, arguments.table))
    return 0


if __name__ == "__main__":
    sys.exit(main())
