"""The way from the handshake era to the modern one, for what this server uses."""

from collections.abc import Iterator

from mcpprobe.findings.derive import Assessment
from mcpprobe.findings.detail import result_of
from mcpprobe.report.view import Steps
from mcpprobe.runner.result import Result
from mcpprobe.spec.revisions import MODERN
from mcpprobe.spec.terms import REVISION_PROBE, Transport
from mcpprobe.wire.values import as_object, declares

_BY_HAND = (
    "Answer server/discover with supportedVersions and capabilities.",
    "Serve requests with no initialize and no session. Each brings its version and the client's "
    "capabilities in params._meta.",
    'Put "resultType" in every result, and ttlMs and cacheScope in lists and reads.',
)
_HEADERS = "Check the MCP-Protocol-Version, Mcp-Method and Mcp-Name headers against the body."
_SESSIONS = (
    "The server hands out session ids. Whatever it keeps by session needs a handle of its own, "
    "which a tool returns and later calls pass as an argument."
)
_ASKING = (
    "A tool asks the client for input. In place of a request to the client, return an "
    "input_required result, and finish when the call comes again with inputResponses."
)
_CHANGES = "Send list changes on a subscriptions/listen stream, and only those that it asked for."
_BY_CAPABILITY = {
    "resources.subscribe": "Replace resources/subscribe: clients now name the URIs in "
    "subscriptions/listen.",
    "tools.listChanged": _CHANGES,
    "prompts.listChanged": _CHANGES,
    "resources.listChanged": _CHANGES,
    "logging": "logging/setLevel is gone. Send log messages only for a request whose _meta names "
    "a level.",
    "tasks": "Tasks are now an extension with other methods; tasks/result and tasks/list are gone.",
}


def migration_steps(result: Result, assessment: Assessment) -> Iterator[Steps]:
    """When the user named a modern revision, and the server answered `initialize` only."""
    for record in result.output.records:
        asked_for = record.revision in MODERN and record.revision in result.named_revisions
        if asked_for and record.probe == REVISION_PROBE and "handshake_version" in record.facts:
            steps = dict.fromkeys(_steps(result, record.revision, assessment))
            link = f"https://modelcontextprotocol.io/specification/{record.revision}/changelog"
            yield Steps(f"First steps from initialize to {record.revision}:", list(steps), link)


def _steps(result: Result, revision: str, assessment: Assessment) -> Iterator[str]:
    yield "Update the SDK if you use one: the official ones speak it from their version 2."
    if assessment.sdk is None:
        yield from _BY_HAND
        yield from [_HEADERS] * (result.output.target.transport is not Transport.STDIO)
    for opening in result.exchanges.get((revision, REVISION_PROBE), ())[1:]:
        if any(name.lower() == "mcp-session-id" for name, _ in opening.reply.headers):
            yield _SESSIONS
        capabilities = as_object(result_of(opening).get("capabilities"))
        yield from (step for name, step in _BY_CAPABILITY.items() if declares(capabilities, name))
    if any(record.facts.get("asks_client") for record in result.output.records):
        yield _ASKING
