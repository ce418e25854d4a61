"""mcpprobe's records against what each SDK is known to answer to raw requests."""

from dataclasses import dataclass, field, replace

import pytest

from mcpprobe.spec.revisions import TRACKED

from support.running import probe
from support.sdks import PAIRS, require, started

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
]
SINCE_2025 = [
    *EVERY_SDK,
    passes("jsonrpc.error-shape"),
    passes("jsonrpc.utf8"),
    lacks("tasks.get-method", error_code=-32601),
]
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
]
PYTHON_2 = [*SINCE_2026, passes("jsonrpc.invalid-request", error_code=-32600).on("stdio")]
TYPESCRIPT_2 = [
    *SINCE_2026,
    # Only a process's first request has its version checked.
    breaks("MUST", "version.unsupported-error", "PARTIALLY_SUPPORTED").on("stdio"),
]
ELICITS = [passes("jsonrpc.server-request-id"), passes("jsonrpc.notification-no-id")]

# For each server, the revisions it speaks and its rows.
EXPECTED = {
    "python-sdk-2": (DUAL, [*PYTHON_2, *ELICITS]),
    "fastmcp-4": (DUAL, PYTHON_2),
    "python-sdk-1": (
        HANDSHAKE,
        [
            *SINCE_2025,
            breaks("SHOULD", "jsonrpc.unknown-method", error_code=-32602),
            # It answers unreadable input with the id "server-error".
            breaks("MUST", "jsonrpc.unreadable-id-null").on("http"),
            breaks("MUST", "jsonrpc.unreadable-id-optional").on("http"),
        ],
    ),
    "python-sdk-1.2": (
        ("2024-11-05",),
        [
            *EVERY_SDK,
            breaks("SHOULD", "jsonrpc.unknown-method", error_code=None),  # it stops answering
            passes("jsonrpc.parse-error", http_status=500).on("sse"),
        ],
    ),
    "typescript-sdk-2": (
        DUAL,
        # Over HTTP it keeps no session, so in the handshake era it cannot ask the client.
        [*TYPESCRIPT_2, *ELICITS, untested("jsonrpc.server-request-id").on("http")],
    ),
    "typescript-sdk-2-tasks": (
        DUAL,
        [*TYPESCRIPT_2, passes("tasks.get-method", error_code=-32602).at(MODERN)],
    ),
    "typescript-sdk-1": (
        HANDSHAKE,
        # Express refuses malformed JSON with a page of HTML.
        [*SINCE_2025, passes("jsonrpc.parse-error", http_status=400, error_code=None).on("http")],
    ),
    "server-everything": (HANDSHAKE, [*SINCE_2025, passes("tasks.get-method", error_code=-32602)]),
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
    # Every connection over stdio starts a process, so each era gets only its newest revision.
    newest = max(set(speaks) & set(HANDSHAKE))
    asked = (newest, *MODERN) if transport == "stdio" else tuple(TRACKED)
    with started(sdk, transport) as target:
        # A busy machine must not turn a result into DEGRADED or UNKNOWN.
        probed = probe(target, *asked, calls=sdk.calls, slow=60, timeout=15, deadline=900)
    assert probed.output.target.transport == transport
    return Run(transport, asked, speaks, rows, probed.records)


def test_the_revisions_spoken(run):
    found = {r.revision: r.status for r in run.records if r.probe == "revision.supported"}
    assert found == {r: "SUPPORTED" if r in run.speaks else "NOT_SUPPORTED" for r in run.asked}


def test_a_revision_that_is_not_spoken_draws_no_violation(run):
    assert {r.revision for r in run.records if r.violation} <= set(run.speaks)


def test_the_records_are_as_expected(run):
    spoken = {(r.probe, r.revision): r for r in run.records if r.revision in run.speaks}
    rows = {
        (row.probe, revision): row
        for row in run.rows
        if run.transport in row.transports
        for revision in row.revisions
    }
    expected, found = {}, {}
    for key in sorted(rows.keys() & spoken.keys()):
        row, record = rows[key], spoken[key]
        expected[key] = (row.status, row.violation, row.facts)
        found[key] = (record.status, record.violation, {k: record.facts.get(k) for k in row.facts})
    assert found == expected
    assert {probe for probe, _ in rows} <= {record.probe for record in run.records}
