"""What a fault does to real clients, from the dated tables beside this module.

`impact.json` is written by scripts/measure_impact.py. `read_limits.json` holds what could only be
read in a vendor's source; it is shown, and never decides an impact. `cannot_connect.json` is
written by scripts/host_table.py, for servers whose era or transport a host lacks altogether.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from mcpprobe.evidence.models import ExchangeEntry, Record
from mcpprobe.findings.detail import method_of
from mcpprobe.findings.model import Affected
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.revisions import HANDSHAKE, MODERN
from mcpprobe.spec.terms import Impact, Scope, Status

_FAILS = "fails {method}"


class Measured(NamedTuple):
    impact: Impact
    affected: Affected
    revision: str
    asks_for: Sequence[str]  # the newest revision of each era that the client speaks


@cache
def table(name: str) -> dict[str, Any]:
    loaded: dict[str, Any] = json.loads((files(__package__) / f"{name}.json").read_bytes())
    return loaded


def measurements(
    fault: str, methods: Collection[str] = (), has_both_eras: bool = False
) -> Iterator[Measured]:
    """`fault` is a probe's id, with a method after a colon where the table tells methods apart.

    `methods` are those whose replies have the fault.
    """
    for client in table("impact").values():
        sent = [method for method in methods if method in client["methods"]]
        for revision, row in client["faults"].get(fault, {}).items():
            # A second pair is for a server with which the client can fall back on `initialize`.
            impact, effect = row[-2:] if has_both_eras else row[:2]
            if effect == _FAILS and methods and not sent:
                continue
            if effect == _FAILS and "tools/list" in sent:
                effect = "gets none of the tools"
            effect = effect.format(method=next(iter(sent), "the request"))
            affected = Affected(client["client"], client["version"], client["measured"], effect)
            yield Measured(Impact(impact), affected, revision, client["asks_for"])


def all_measurements(probe: str) -> Iterator[tuple[str | None, Measured]]:
    """Each with the method whose result had the fault, where the table tells methods apart."""
    for fault in [probe, *_variants(probe)]:
        yield from ((fault.partition(":")[2] or None, each) for each in measurements(fault))


def read_limits(probe: str) -> list[Affected]:
    rows = table("read_limits").get(probe, ())
    return [Affected(version=None, measured=None, **row) for row in rows]


def negotiated(asks_for: Collection[str], spoken: Collection[str]) -> str | None:
    """The revision at which a client would use a server that speaks these."""
    if shared := set(asks_for) & set(spoken):
        return max(shared)
    return max((revision for revision in spoken if revision in HANDSHAKE), default=None)


def impact_of(
    probe: Probe | None, record: Record, exchanges: Sequence[ExchangeEntry], spoken: Collection[str]
) -> tuple[Impact, list[Affected]]:
    """Of one record, for the clients that would meet it at its revision."""
    if record.scope is Scope.HOST:
        return _of_host(record)
    if refusers := table("cannot_connect").get(record.probe):
        return Impact.BREAKS, [Affected(**row, effect="cannot connect") for row in refusers]
    if record.status is Status.DEGRADED and not record.facts.get("broken"):
        return Impact.UNMEASURED, []  # clients were measured only against constant faults
    if refused := record.facts.get("hosts_refused"):  # their recorded requests were sent again
        return Impact.BREAKS, [Affected(**row) for row in refused]
    met: list[Measured] = []
    if probe and (probe.asks or any(map(_is_everyday, exchanges))):
        faults: dict[str, list[str]] = {}
        for method in filter(None, map(method_of, exchanges)):
            own = f"{probe.id}:{method}"
            faults.setdefault(own if own in _variants(probe.id) else probe.id, []).append(method)
        has_both_eras = not set(spoken).isdisjoint(HANDSHAKE)
        met = [
            measured
            for fault, methods in (faults or {probe.id: []}).items()
            for measured in measurements(fault, methods, has_both_eras)
            if (measured.revision in MODERN) == (record.revision in MODERN)
            and _would_meet(measured, probe, record.revision, spoken)
        ]
    impacts = [measured.impact for measured in met]
    if record.facts.get("broken"):
        impacts.append(Impact.BREAKS)
    if probe and probe.exposes and not record.status.passed and not record.facts.get("guarded"):
        impacts.append(Impact.EXPOSES)
    hurt = [measured.affected for measured in met if measured.impact is not Impact.TOLERATED]
    return Impact.gravest(impacts), hurt


def _would_meet(measured: Measured, probe: Probe, revision: str, spoken: Collection[str]) -> bool:
    used = negotiated(measured.asks_for, spoken)
    if used and probe.per_era:  # which is run at one revision, and holds for the era
        return (used in MODERN) == (revision in MODERN)
    return used == revision


@cache
def _variants(probe: str) -> list[str]:
    faults = (fault for client in table("impact").values() for fault in client["faults"])
    return sorted({fault for fault in faults if fault.startswith(f"{probe}:")})


def _is_everyday(exchange: ExchangeEntry) -> bool:
    """Whether some measured client sends such a request. If none does, none meets the fault."""
    if (exchange.reply.status or 0) >= 400:
        return False
    sent = {method for client in table("impact").values() for method in client["methods"]}
    return exchange.request.body is None or method_of(exchange) in sent


def _of_host(record: Record) -> tuple[Impact, list[Affected]]:
    """A tapped host itself failed with this very server."""
    name, version = record.probe.partition(".")[2], record.facts.get("host_version")
    affected = Affected(name, version, record.observed_at[:10], record.observed or "")
    return Impact.BREAKS, [affected]
