"""What a baseline holds of hosts: each one's status, and the tools and calls that it loses.

A host picks its own revision, so these are compared whichever revision's table they are in.
"""

from collections.abc import Iterator, Sequence

from mcpprobe.evidence.baseline import Baseline, Difference, DifferenceKind, Verdict
from mcpprobe.evidence.host_facts import failed_calls, lost_tools
from mcpprobe.evidence.models import Record
from mcpprobe.spec.terms import Status

_ORDER = (Status.NOT_SUPPORTED, Status.PARTIALLY_SUPPORTED, Status.SUPPORTED)
_LOST = Verdict(Status.NOT_SUPPORTED)


def without_hosts(baseline: Baseline) -> Baseline:
    return {key: verdict for key, verdict in baseline.items() if not key[1].startswith("host.")}


def host_baseline(records: Sequence[Record]) -> Baseline:
    found = {(record.revision, record.probe): Verdict(record.status) for record in records}
    return found | {(r.revision, loss): _LOST for r in records for loss in _losses(r)}


def host_differences(baseline: Baseline, records: Sequence[Record]) -> Iterator[Difference]:
    """A host without a verdict differs in nothing, since that is no fault of the server's."""
    known = {name: verdict for (_, name), verdict in baseline.items()}
    ran = {record.probe for record in records}
    for (revision, name), was in baseline.items():
        if name.startswith("host.") and " " not in name and name not in ran:
            yield Difference(DifferenceKind.LOST_VERDICT, revision, name, was, None)
    for record in (record for record in records if record.status.is_verdict):
        probe, before, losses = record.probe, known.get(record.probe), _losses(record)
        rise = _ORDER.index(record.status) - _ORDER.index(before.status if before else _ORDER[-1])
        new = [loss for loss in losses if loss not in known]
        earlier = [name for name in known if name.startswith(f"{probe} ")]
        if rise < 0 or (rise == 0 and new):
            yield Difference(DifferenceKind.LOST_IN_HOST, record.revision, probe, before, record)
        elif rise > 0 or before is None or len(earlier) > len(losses):
            yield Difference(DifferenceKind.NEW_VERDICT, record.revision, probe, before, record)


def _losses(record: Record) -> list[str]:
    if record.status is not Status.PARTIALLY_SUPPORTED:
        return []
    tools = (f"{record.probe} tool {name}" for name in lost_tools(record.facts))
    calls = (f"{record.probe} call {name}" for name in failed_calls(record.facts))
    return list(dict.fromkeys([*tools, *calls]))
