"""Every probe passes a conforming fixture and catches its own fault."""

import csv
import json
import shlex
from functools import cache

import pytest

from mcpprobe.findings.derive import of_result
from mcpprobe.probes.catalogue import server_probes
from mcpprobe.reference.faults import all_faults
from mcpprobe.reference.fixtures import PROFILES
from mcpprobe.reference.protocol import HANDSHAKE_REVISIONS, MODERN_REVISIONS
from mcpprobe.spec.revisions import HANDSHAKE, MODERN
from mcpprobe.spec.terms import Level, Scope, Status

from support.running import SHARED, in_process, needs_shared, probe

PROBES = [p for p in server_probes().values() if p.scope is not Scope.HOST and not p.runs_once]

# Other probes that a fault rightly trips as well, because the one change breaks both rules.
ALSO_BROKEN = {
    "auth.protected": {"mrtr.state-user-binding"},
    "auth.default-endpoints": {"auth.as-metadata-at-origin"},
    "interop.client-registration": {"auth.client-id-metadata-documents"},
    "auth.resource-metadata-discovery": {"auth.insufficient-scope-challenge"},
    "batch.not-sent": {"http.request-content-type"},
    "elicitation.decline-handled": {"tools.call-result"},
    "elicitation.form-schema-flat": {"mrtr.input-request-types"},
    "extensions.fallback-or-error": {"tasks.ext.only-when-declared"},
    "http.method-not-found-404": {"removed.core-methods"},
    "jsonrpc.notification-no-response": {"http.notification-202"},
    "jsonrpc.unknown-method": {"http.method-not-found-404"},
    "mrtr.declared-capabilities-only": {"elicitation.declared-mode-only"},
    "prompts.capability-declared": {"capabilities.undeclared-method-error"},
    "resources.capability-declared": {"capabilities.undeclared-method-error"},
    "resources.not-found-no-empty-contents": {"resources.not-found-32602"},
    "sampling.request-shape": {"mrtr.input-request-types"},
    "stateless.no-prior-context": {"meta.missing-client-capabilities"},
    "skills.name": {"skills.frontmatter", "skills.resource-metadata"},
    "subscriptions.teardown-cancelled": {"subscriptions.graceful-close"},
    "tasks.ext.no-progress-or-logs": {"subscriptions.filter-honoured"},
    "tasks.ext.only-when-declared": {"extensions.fallback-or-error"},
    "tools.capability-declared": {"capabilities.undeclared-method-error"},
}

# Faults in a message's shape, which therefore trip `schema.message-valid` as well.
MISSHAPEN = {
    "caching.hints-present",
    "caching.scope-values",
    "caching.ttl-non-negative",
    "completion.result",
    "discover.capabilities",
    "elicitation.decline-handled",
    "elicitation.form-schema-flat",
    "lifecycle.initialize-result",
    "logging.message-shape",
    "mrtr.input-request-types",
    "pagination.next-cursor",
    "prompts.get-result",
    "prompts.list-result",
    "resources.list-result",
    "resources.read-result",
    "result.type-present",
    "sampling.request-shape",
    "tools.input-schema-object",
    "tools.list-result",
    "tools.output-schema-object",
    "tools.structured-content-object",
}


# Faults that show only in the traffic of other probes.
NEEDS_OTHERS = {
    "errors.custom-code-range",
    "errors.reserved-range",
    "errors.retired-codes",
    "mrtr.supported-methods-only",
}

# Faults that do not show at the probe's newest revision.
SHOWN_AT = {
    "lifecycle.version-echo": "2025-06-18",
    "deployment.concurrent-sessions": "2025-11-25",
    "deployment.session-affinity": "2025-11-25",
}

# Faults that come and go, and those that leave other probes without a verdict.
PASSING = {"deployment.rate-limit", "deployment.start-up"}
SPOILING = {"deployment.session-affinity"}


def status_for(entry):
    return Status.DEGRADED if entry.id in PASSING else Status.NOT_SUPPORTED


@cache
def healthy(fixture, revision, transport):
    return probe(f"fixture:{fixture}", revision, transport=transport)


def stage_for(entry):
    """The fixture, revision and transport on which a probe's fault shows."""
    assert entry.id in all_faults(), f"{entry.id} needs a fault in reference/faults/"
    fault = all_faults()[entry.id]
    profile = PROFILES[fault.fixture]
    spoken = [*profile.handshake_revisions, *MODERN_REVISIONS * profile.modern]
    revision = SHOWN_AT.get(entry.id) or [r for r in entry.revisions if r in spoken][-1]
    transport = "http" if "http" in entry.transports else entry.transports[0]
    return fault.fixture, revision, transport


@pytest.mark.parametrize("entry", PROBES, ids=lambda entry: entry.id)
def test_probe_catches_its_fault_when_run_alone(entry):
    fixture, revision, transport = stage_for(entry)
    only = [] if entry.id in NEEDS_OTHERS else [entry.id]
    record = probe(f"fixture:{fixture}+{entry.id}", revision, transport=transport, only=only)[
        entry.id
    ]
    assert record.violation or (entry.level, record.status) == (Level.MAY, status_for(entry))


@pytest.mark.slow
@pytest.mark.parametrize("entry", PROBES, ids=lambda entry: entry.id)
def test_probe_passes_a_conforming_server_and_catches_its_fault(entry, tmp_path):
    fixture, revision, transport = stage_for(entry)
    assert healthy(fixture, revision, transport)[entry.id].status is Status.SUPPORTED

    faulty = probe(f"fixture:{fixture}+{entry.id}", revision, transport=transport)
    record = faulty[entry.id]
    if entry.level is Level.MAY:
        assert (record.status, record.violation) == (status_for(entry), None)
    else:
        assert record.violation == entry.level
    schema = {"schema.message-valid"} if entry.id in MISSHAPEN else set()
    assert faulty.violations() - {entry.id} == ALSO_BROKEN.get(entry.id, set()) | schema
    assert any(r.facts.get("lost") for r in faulty.records) == (entry.id in SPOILING)

    if finding := of_result(faulty.result).finding_of(record):
        assert finding.fix
        _, *words = shlex.split(finding.repeat)
        again = in_process(*words, "--no-record", "--format", "findings", cwd=tmp_path)
        assert finding.probe in [each["probe"] for each in json.loads(again.stdout)["findings"]]
    else:
        assert entry.level is Level.MAY
        assert entry.scope is not Scope.INTEROP


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["http", "sse", "stdio"])
@pytest.mark.parametrize("fixture", PROFILES)
def test_conforming_fixture_is_accused_of_nothing(fixture, transport):
    probed = probe(f"fixture:{fixture}", transport=transport)
    unsound = {Status.UNKNOWN, Status.PARTIALLY_SUPPORTED, Status.DEGRADED}
    assert [
        (r.probe, r.revision) for r in probed.records if r.violation or r.status in unsound
    ] == []
    assert probed.exit == 0


def test_every_fault_belongs_to_a_probe():
    assert set(all_faults()) == {entry.id for entry in PROBES}


def test_the_reference_server_knows_every_revision():
    assert (HANDSHAKE_REVISIONS, MODERN_REVISIONS) == (HANDSHAKE, MODERN)


@needs_shared
def test_catalogue_agrees_with_the_requirements_table():
    with (SHARED / "spec/requirements.tsv").open(encoding="utf-8") as file:
        rows = {
            row["id"]: row for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        }
    # The catalogue may have outgrown the table, by a probe or by a revision.
    tabled = {revision for row in rows.values() for revision in row["revisions"].split(",")}
    assert {entry.id for entry in PROBES} >= rows.keys()
    for id_, row in rows.items():
        entry = server_probes()[id_]
        ours = (
            entry.level,
            ",".join(revision for revision in entry.revisions if revision in tabled),
            ",".join(entry.transports),
            entry.prerequisite,
            # The table was made while the Tasks extension had only a draft.
            entry.section.replace("specification/2026-07-28/tasks", "specification/draft/tasks"),
        )
        assert ours == tuple(
            row[k] for k in ("level", "revisions", "transports", "needs", "spec")
        ), entry.id
