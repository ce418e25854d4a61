"""The fixtures by name."""

from difflib import get_close_matches

from mcpprobe.reference.awkward import HOST_FIXTURES, HostFixture
from mcpprobe.reference.protocol import HANDSHAKE_REVISIONS, Profile
from mcpprobe.reference.server import Parts

PROFILES = {
    profile.name: profile
    for profile in (
        Profile("dual", HANDSHAKE_REVISIONS, modern=True, always_stream=True),
        Profile("modern", (), modern=True),
        Profile("legacy-tasks", ("2025-11-25",), modern=False, tasks=True),
        Profile("modern-tasks", (), modern=True, tasks=True),
        Profile("apps", HANDSHAKE_REVISIONS, modern=True, app=True),
        Profile("skills", (), modern=True, skills=True),
        Profile("oauth", HANDSHAKE_REVISIONS, modern=True, tasks=True, protected=True),
    )
}


class UnknownFixture(ValueError):
    pass


def load(name: str) -> Parts:
    """`name` is a fixture's, with or without `+` and the id of the probe whose fault it has."""
    if name in HOST_FIXTURES:
        return HostFixture(name)
    base, plus, probe = name.partition("+")
    if base in HOST_FIXTURES:
        raise UnknownFixture(f"There is no fixture {name!r}. See {', '.join(HOST_FIXTURES)}.")
    if base not in PROFILES:
        raise UnknownFixture(f"There is no fixture {base!r}. Choose from {', '.join(PROFILES)}.")
    if not plus:
        return Parts(PROFILES[base])
    from mcpprobe.reference.faults import all_faults

    faults = all_faults()
    if probe not in faults:
        close = get_close_matches(probe, faults, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else "Name a probe from `mcpprobe probes`."
        raise UnknownFixture(f"There is no fault {probe!r}. {advice}")
    return Parts(PROFILES[base], faults[probe].part)
