"""Where the reference server shows a probe passing, and failing."""

from mcpprobe.probes.kit.registry import Probe
from mcpprobe.reference.faults import all_faults
from mcpprobe.reference.fixtures import PROFILES
from mcpprobe.spec.revisions import MODERN
from mcpprobe.spec.terms import Transport


def stages(probe: Probe) -> list[tuple[str, str, Transport]]:
    """The fixture, revision and transport for its fault: the newest of each era, modern last."""
    if (fault := all_faults().get(probe.id)) is None:
        return []
    profile = PROFILES[fault.fixture]
    transport = Transport.HTTP if Transport.HTTP in probe.transports else probe.transports[0]
    eras = (profile.handshake_revisions, MODERN * profile.modern)
    shared = ([revision for revision in probe.revisions if revision in era] for era in eras)
    return [(fault.fixture, revisions[-1], transport) for revisions in shared if revisions]
