"""mcpprobe's records against what each SDK is known to answer to raw requests."""

from collections import Counter
from dataclasses import dataclass, field, replace

import pytest

from mcpprobe.spec.revisions import TRACKED

from support.running import probe
from support.sdks import PAIRS, require, started

pytestmark = pytest.mark.sdk

HANDSHAKE = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN = ("2026-07-28",)
DUAL = HANDSHAKE + MODERN


@dataclass(frozen=True)
class Row:
    """A probe's expected record, wherever it applies among the revisions that are spoken."""

    probe: str
    status: str = "SUPPORTED"
    violation: str | None = None
    facts: dict = field(default_factory=dict)
    transports: tuple[str, ...] = ("stdio", "http", "sse")
    revisions: tuple[str, ...] = DUAL

    def on(self, *transports):
        return replace(self, transports=transports)

    def at(self, revisions):
        return replace(self, revisions=revisions)


def passes(probe, **facts):
    return Row(probe, facts=facts)


def lacks(probe, **facts):
    return Row(probe, "NOT_SUPPORTED", facts=facts)


def breaks(level, probe, status="NOT_SUPPORTED", **facts):
    return Row(probe, status, level, facts)


def untested(probe):
    return Row(probe, "NOT_TESTED")


BATCHING = ("2025-03-26",)

# Where several rows fit one record, the last one holds.
EVERY_SDK = [
    passes("lifecycle.initialize-result"),
    passes("tools.list-result"),
    passes("jsonrpc.version-field"),
    passes("jsonrpc.response-id-echo"),
    passes("jsonrpc.result-xor-error"),
    passes("jsonrpc.notification-no-response"),
    passes("jsonrpc.unknown-method", error_code=-32601),
    passes("jsonrpc.unknown-method", error_code=-32601, http_status=200).on("http").at(HANDSHAKE),
    passes("jsonrpc.parse-error", error_code=-32700, http_status=400).on("http"),
    passes("jsonrpc.invalid-request", http_status=400).on("http", "sse"),
    breaks("SHOULD", "jsonrpc.parse-error").on("stdio"),
    breaks("SHOULD", "jsonrpc.invalid-request").on("stdio"),
    passes("tools.call-result"),
    breaks("SHOULD", "tools.unknown-tool-error", error_code=None),
    breaks("SHOULD", "resources.not-found-32002", error_code=-32602),
]
SINCE_2025 = [
    *EVERY_SDK,
    passes("jsonrpc.error-shape"),
    passes("jsonrpc.utf8"),
    lacks("tasks.get-method", error_code=-32601),
    passes("http.protocol-version-absent-default", http_status=200).on("http"),
    passes("http.protocol-version-invalid-400", http_status=400).on("http"),
    passes("http.origin-validated", http_status=403).on("http"),
    passes("http.origin-403", http_status=403).on("http"),
    passes("batch.receive", http_status=200).on("http").at(BATCHING),
    breaks("MUST", "batch.receive").on("stdio").at(BATCHING),
]
PYTHON_BATCHES = breaks("MUST", "batch.receive", http_status=400).on("http").at(BATCHING)
UNDECLARED_LOGS = breaks("MUST", "logging.capability-declared")
CODE_ZERO = breaks("SHOULD", "resources.not-found-32002", error_code=0)
SINCE_2026 = [
    *SINCE_2025,
    passes("discover.implemented"),
    passes("jsonrpc.no-server-requests"),
    passes("jsonrpc.unreadable-id-null").on("http"),
    passes("jsonrpc.unreadable-id-optional").on("http"),
    passes("jsonrpc.unknown-method", error_code=-32601, http_status=404).on("http").at(MODERN),
    passes("http.method-not-found-404", error_code=-32601, http_status=404).on("http"),
    lacks("tasks.get-method", error_code=-32601, http_status=404).on("http").at(MODERN),
    passes("version.dual-era"),
    untested("version.initialize-names-versions"),
    passes("version.unsupported-error", error_code=-32022),
    passes("version.unsupported-error", error_code=-32022, http_status=400).on("http"),
    passes("version.unsupported-error-data"),
    passes("removed.core-methods", error_code=-32601),
    passes("resources.not-found-32602", error_code=-32602),
    passes("meta.missing-protocol-version", error_code=-32602, http_status=400).on("http"),
    passes("headers.protocol-version-mismatch", error_code=-32020, http_status=400).on("http"),
    passes("headers.method-mismatch", error_code=-32020, http_status=400).on("http"),
]
PYTHON_2 = [
    *SINCE_2026,
    PYTHON_BATCHES,
    passes("jsonrpc.invalid-request", error_code=-32600).on("stdio"),
    # Its 400 with -32600 is allowed, because it also speaks 2025-03-26.
    untested("headers.protocol-version-missing").on("http"),
]
TYPESCRIPT_2 = [
    *SINCE_2026,
    passes("tools.unknown-tool-error", error_code=-32602),
    passes("headers.protocol-version-missing", error_code=-32020, http_status=400).on("http"),
    # Only a process's first request has its version checked.
    breaks("MUST", "version.unsupported-error", "PARTIALLY_SUPPORTED").on("stdio"),
]
ELICITS = [
    passes("jsonrpc.server-request-id").at(HANDSHAKE[2:]),
    passes("jsonrpc.notification-no-id"),
]
LATIN_1 = breaks("MUST", "headers.param-invalid-characters", "PARTIALLY_SUPPORTED").on("http")

# For each server, the revisions it speaks and its rows.
EXPECTED = {
    "python-sdk-2": (DUAL, [*PYTHON_2, *ELICITS, UNDECLARED_LOGS, LATIN_1]),
    "fastmcp-4": (DUAL, PYTHON_2),
    "python-sdk-1": (
        HANDSHAKE,
        [
            *SINCE_2025,
            breaks("SHOULD", "jsonrpc.unknown-method", error_code=-32602),
            # It answers unreadable input with the id "server-error".
            breaks("MUST", "jsonrpc.unreadable-id-null").on("http"),
            breaks("MUST", "jsonrpc.unreadable-id-optional").on("http"),
            # It gives that id to HTTP refusals of readable requests too.
            breaks("MUST", "jsonrpc.response-id-echo", "PARTIALLY_SUPPORTED")
            .on("http")
            .at(HANDSHAKE[1:]),
            # It reports bad input in a log message.
            UNDECLARED_LOGS.on("stdio"),
            UNDECLARED_LOGS.on("http").at(HANDSHAKE[1:]),
            PYTHON_BATCHES,
            CODE_ZERO,
        ],
    ),
    "python-sdk-1.2": (
        ("2024-11-05",),
        [
            *EVERY_SDK,
            breaks("SHOULD", "jsonrpc.unknown-method", error_code=None),  # it stops answering
            passes("jsonrpc.parse-error", http_status=500).on("sse"),
            breaks("MUST", "sse.origin-validated", http_status=200).on("sse"),
            CODE_ZERO,
        ],
    ),
    "typescript-sdk-2": (
        DUAL,
        # Over HTTP it keeps no session, so in the handshake era it cannot ask the client.
        [*TYPESCRIPT_2, LATIN_1, *ELICITS, untested("jsonrpc.server-request-id").on("http")],
    ),
    "typescript-sdk-2-tasks": (
        DUAL,
        [
            *TYPESCRIPT_2,
            passes("tasks.get-method", error_code=-32602).at(MODERN),
            passes("tasks.ext.create-result"),
            passes("tasks.ext.get-result"),
            breaks("MUST", "tasks.ext.listen-needs-capability"),
            untested("resources.not-found-32002"),
            untested("resources.not-found-32602"),
        ],
    ),
    "typescript-sdk-1": (
        HANDSHAKE,
        [
            *SINCE_2025,
            # Express refuses malformed JSON with a page of HTML.
            passes("jsonrpc.parse-error", http_status=400, error_code=None).on("http"),
            breaks("MUST", "http.origin-validated", http_status=200).on("http"),
            breaks("MUST", "http.origin-403", http_status=200).on("http"),
        ],
    ),
    "server-everything": (
        HANDSHAKE,
        [
            *SINCE_2025,
            passes("tasks.get-method", error_code=-32602),
            passes("tasks.legacy.get-unknown-id", error_code=-32602),
        ],
    ),
}


@dataclass
class Run:
    transport: str
    asked: tuple[str, ...]
    speaks: tuple[str, ...]
    rows: list[Row]
    records: list


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(pair, id="-".join(pair), marks=pytest.mark.xdist_group("-".join(pair)))
        for pair in PAIRS
    ],
)
def run(request):
    name, transport = request.param
    sdk, (speaks, rows) = require(name), EXPECTED[name]
    # Every connection over stdio starts a process, so there the revisions are fewer.
    newest = max(set(speaks) & set(HANDSHAKE))
    asked = (*BATCHING, newest, *MODERN) if transport == "stdio" else tuple(TRACKED)
    with started(sdk, transport) as target:
        # A busy machine must not turn a result into DEGRADED or UNKNOWN.
        probed = probe(
            target, *asked, calls=sdk.calls, vary_arguments=True, slow=60, timeout=15, deadline=900
        )
    assert probed.output.target.transport == transport
    return Run(transport, asked, speaks, rows, probed.records)


def test_the_revisions_spoken(run):
    found = {r.revision: r.status for r in run.records if r.probe == "revision.supported"}
    assert found == {r: "SUPPORTED" if r in run.speaks else "NOT_SUPPORTED" for r in run.asked}


def test_a_revision_that_is_not_spoken_draws_no_violation(run):
    assert {r.revision for r in run.records if r.violation} <= set(run.speaks)


def expected_rows(run):
    return {
        (row.probe, revision): row
        for row in run.rows
        if run.transport in row.transports
        for revision in row.revisions
    }


def test_the_records_are_as_expected(run):
    spoken = {(r.probe, r.revision): r for r in run.records if r.revision in run.speaks}
    rows = expected_rows(run)
    expected, found = {}, {}
    for key in sorted(rows.keys() & spoken.keys()):
        row, record = rows[key], spoken[key]
        expected[key] = (row.status, row.violation, row.facts)
        found[key] = (record.status, record.violation, {k: record.facts.get(k) for k in row.facts})
    assert found == expected
    assert {probe for probe, _ in rows} <= {record.probe for record in run.records}


def test_every_must_violation_is_one_that_was_checked_against_the_specification(run):
    checked = {key for key, row in expected_rows(run).items() if row.violation == "MUST"}
    assert {(r.probe, r.revision) for r in run.records if r.violation == "MUST"} <= checked


def test_no_probe_is_lost(run):
    assert [(r.probe, r.revision, r.reason) for r in run.records if "lost" in r.facts] == []


@pytest.mark.parametrize("name", ["python-sdk-2", "typescript-sdk-2"])
def test_an_ordinary_server_gets_most_verdicts_without_a_call(name):
    with started(require(name), "http") as target:
        probed = probe(target, "2025-11-25", *MODERN, timeout=30)
    verdicts = Counter(record.revision for record in probed.records if record.status.is_verdict)
    assert verdicts["2026-07-28"] >= 75
    assert verdicts["2025-11-25"] >= 55
