"""Every MUST probe also catches a fault that was not written with it."""

import sys

import pytest

from mcpprobe.probes.catalogue import server_probes
from mcpprobe.reference.faults import all_faults
from mcpprobe.reference.fixtures import PROFILES
from mcpprobe.reference.protocol import MODERN_REVISIONS
from mcpprobe.spec.terms import Level

from support.running import PROJECT, probe
from support.second_faults import REPORTED_BY, REVISIONS, SECOND, TRANSPORTS

# `tools.steps` checks what the user expects, which no sentence of the specification states.
MUSTS = [p for p in server_probes().values() if p.level is Level.MUST and p.needs != "steps"]


@pytest.fixture
def on_stdio(tmp_path, monkeypatch):
    """The runner starts a stdio fixture with this interpreter, so another stands in for it."""
    program = tmp_path / "python"
    command = f'"{sys.executable}" -m support.second_faults "$@"'
    program.write_text(f'#!/bin/sh\ncd "{PROJECT}/tests" && exec {command}\n')
    program.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(program))


@pytest.mark.slow
@pytest.mark.parametrize("entry", MUSTS, ids=lambda entry: entry.id)
def test_probe_catches_its_second_fault(entry, monkeypatch, request):
    fault = SECOND[entry.id]
    monkeypatch.setitem(all_faults(), entry.id, fault)
    profile = PROFILES[fault.fixture]
    spoken = [*profile.handshake_revisions, *MODERN_REVISIONS * profile.modern]
    revision = REVISIONS.get(entry.id) or [r for r in entry.revisions if r in spoken][-1]
    transport = "http" if "http" in entry.transports else entry.transports[0]
    transport, reporter = TRANSPORTS.get(entry.id, transport), REPORTED_BY.get(entry.id, entry.id)
    if transport == "stdio":
        request.getfixturevalue("on_stdio")
    options = {"explore": ["add"]} if entry.prerequisite == "explore" else {}

    def record(**only):
        target = f"fixture:{fault.fixture}+{entry.id}"
        return probe(target, revision, transport=transport, timeout=5, **options, **only)[reporter]

    found = record(only=[reporter])
    if not found.violation:  # some show only in the traffic of other probes
        found = record()
    if entry.id == "tools.explore-crashes":  # a JSON-RPC error is reported, but is no violation
        assert found.status == "NOT_SUPPORTED"
        return
    assert found.violation == "MUST", f"{found.status}: {found.observed or found.reason}"
