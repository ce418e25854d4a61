"""The catalogue of probes."""

from collections.abc import Iterator
from typing import Any

from mcpprobe.probes.kit.registry import Probe
from mcpprobe.report.text import Line, count, styled, wrapped
from mcpprobe.spec.revisions import PROTOCOL


def as_json(probe: Probe) -> dict[str, Any]:
    return {
        "id": probe.id,
        "level": probe.level,
        "scope": probe.scope,
        "revisions": probe.revisions,
        "transports": probe.transports,
        "needs": probe.prerequisite,
        "claim": probe.claim,
        "spec_url": probe.spec_url(),
        "version": probe.version,
    }


def revision_span(probe: Probe) -> str:
    first, last = probe.revisions[0], probe.revisions[-1]
    if probe.revisions == PROTOCOL:
        return "all revisions"
    return first if first == last else f"{first} to {last}"


def catalogue_report(probes: list[Probe]) -> Iterator[Line]:
    for probe in probes:
        needs = [] if probe.prerequisite == "none" else [f"needs {probe.prerequisite}"]
        details = [probe.level, revision_span(probe), ", ".join(probe.transports), *needs]
        yield styled(probe.id, "bold")
        yield from wrapped(probe.claim, "  ")
        yield from (styled(line, "dim") for line in wrapped(" · ".join(details), "  "))
    yield ""
    yield count(len(probes), "probe")
