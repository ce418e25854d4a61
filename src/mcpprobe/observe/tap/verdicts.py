"""A tap's records: the host's, and the passive rules for both sides."""

from functools import partial
from itertools import chain

from mcpprobe.evidence.exchanges import stderr_end
from mcpprobe.evidence.models import Trouble
from mcpprobe.evidence.redaction import Redactor
from mcpprobe.observe.judging import concluded, judge_client
from mcpprobe.observe.tap.host import host_finding
from mcpprobe.observe.tap.plan import TapPlan
from mcpprobe.probes.catalogue import client_probes, server_probes
from mcpprobe.probes.client.conduct import Conduct, Turn, Visit
from mcpprobe.probes.hosts import host_probe
from mcpprobe.probes.kit.connection import Setting
from mcpprobe.probes.kit.expect import describe, inconclusive
from mcpprobe.probes.kit.finding import Finding, supported, unknown, untested
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.spec import names
from mcpprobe.spec.revisions import MODERN, PROTOCOL
from mcpprobe.spec.terms import REVISION_PROBE, Transport
from mcpprobe.wire.exchange import Exchange
from mcpprobe.wire.values import as_object

# The rules for servers that hold whoever the client is. The others lean on what mcpprobe sends.
ANY_TRAFFIC = """
    batch.not-sent caching.hints-present caching.no-hints-on-input-required caching.scope-values
    caching.ttl-non-negative elicitation.form-schema-flat elicitation.url-request-shape
    errors.custom-code-range errors.reserved-range errors.retired-codes http.get-no-responses
    http.notification-202 http.request-content-type http.sse-priming-event jsonrpc.error-shape
    jsonrpc.no-server-requests jsonrpc.notification-no-id jsonrpc.response-id-echo
    jsonrpc.result-xor-error jsonrpc.utf8 jsonrpc.version-field logging.capability-declared
    logging.message-shape meta.key-format meta.server-info meta.trace-context-format
    mrtr.declared-capabilities-only mrtr.input-request-types mrtr.result-shape
    mrtr.supported-methods-only pagination.next-cursor result.type-known result.type-present
    schema.message-valid sse.endpoint-event sse.message-events stdio.newline-framing
    stdio.stderr-logging stdio.stdout-only-messages
""".split()  # noqa: SIM905
# These need to know what the client declared or sent before.
WHOLE_SESSIONS = """
    elicitation.declared-mode-only jsonrpc.server-request-id lifecycle.negotiated-capabilities-must
    lifecycle.negotiated-capabilities-should lifecycle.negotiated-version-must
    lifecycle.negotiated-version-should progress.token-matches sampling.tools-declared-only
""".split()  # noqa: SIM905

_POINT_IT = "Check that the host is set up to go through the tap, and use the server from it."


class Verdicts:
    def __init__(self, plan: TapPlan, transport: Transport, turns: list[Turn]) -> None:
        self._plan, self._transport, self._turns = plan, transport, turns

    def revisions(self) -> list[str]:
        """Those that were agreed on or, failing that, asked for."""
        agreed = {t.revision for t in self._turns if t.session and t.session.first_served}
        asked = {turn.revision for turn in self._turns}
        found = ([r for r in PROTOCOL if r in among] for among in (agreed, asked))
        return next(filter(None, found), [PROTOCOL[-1]])

    def at(self, revision: str) -> list[tuple[Probe, Finding]]:
        conduct = Conduct(revision, self._transport, [Visit(self._turns)])
        host = host_finding(self._plan.host, conduct.turns)
        findings = [(host_probe(self._plan.host), host), *self._of_server(conduct)]
        for probe in client_probes().values():
            if self._applies(probe, revision) and not probe.staged:
                findings.append((probe, judge_client(probe, conduct).noting(host=self._plan.host)))
        return findings

    def trouble(self, redactor: Redactor, unread: list[Turn], is_first: bool) -> Trouble | None:
        if unread:
            return Trouble(
                cause=f"the tap relayed {len(unread):,} of the exchanges without reading them "
                "whole: a message passed a limit, or had an encoding that it cannot undo",
                next_step="The other verdicts stand. Keep messages under the limits, and "
                "compress with gzip or not at all.",
            )
        if not is_first or any(turn.response and turn.revision for turn in self._turns):
            return None
        cause, advice = self._obstacle()
        process = next((turn.process for turn in self._turns if turn.process), None)
        said = stderr_end(process, redactor) if process else None
        return Trouble(cause=redactor.statement(cause), next_step=advice, stderr_end=said or None)

    def _obstacle(self) -> tuple[str, str]:
        if failed := next((turn for turn in self._turns if turn.failure), None):
            return failed.cause, failed.advice or _POINT_IT
        last = next((turn for turn in reversed(self._turns) if turn.ids), None)
        if last is None:
            return "the host sent no MCP request", _POINT_IT
        if last.gated:
            return f"the host's request got {describe(last)}", "Give the host a token to send."
        if 300 <= (last.status or 0) < 400:
            return f"the server sent the host elsewhere with HTTP {last.status}", "Tap that URL."
        if last.response:
            return "the host and the server spoke no tracked revision", "Upgrade mcpprobe."
        got = describe(last) if last.status else "no response"
        return f"the host's request got {got}", "Try the server by itself with `mcpprobe run`."

    def _applies(self, probe: Probe, revision: str) -> bool:
        return revision in probe.revisions and self._transport in probe.transports

    def _of_server(self, conduct: Conduct) -> list[tuple[Probe, Finding]]:
        binding = [turn for turn in conduct.turns if _binds_the_server(turn)]
        served = [turn for turn in binding if turn.is_result]
        openings = [turn for turn in served if turn.method in ("initialize", "server/discover")]
        earlier = (t.session.first_served for t in binding if t.session and t.session.first_served)
        opening = next(chain(openings, earlier, served), None)
        if opening:
            spoken = supported(f"the host got results under {conduct.revision}", opening)
        else:
            spoken = unknown("the host got no result", *conduct.turns).noting(lost="no-result")
        whole = [
            t
            for t in binding
            if conduct.modern or t.in_whole_session or (t.session and t.session.continued)
        ]
        findings = [(server_probes()[REVISION_PROBE], spoken)]
        for ids, turns in ((ANY_TRAFFIC, binding), (WHOLE_SESSIONS, whole)):
            traffic = opening and self._traffic(conduct.revision, opening, [*turns])
            for probe in (server_probes()[id_] for id_ in ids):
                if probe.judges and self._applies(probe, conduct.revision):
                    finding = untested(f"the server gave no result; see {REVISION_PROBE}")
                    if traffic:
                        finding = concluded(probe, partial(probe.judges, traffic))
                    findings.append((probe, finding))
        return findings

    def _traffic(self, revision: str, opening: Turn, exchanges: list[Exchange]) -> Traffic:
        setting = Setting(
            fixture=False,
            loopback=self._plan.target.kind != "remote",
            authenticated=opening.sent_header("Authorization") is not None,
            timeout=0,
            calls=(),
            vary_arguments=False,
            answer=None,
        )
        capabilities = as_object(opening.result.get("capabilities"))
        modern = revision in MODERN
        return Traffic(revision, modern, self._transport, setting, opening, capabilities, exchanges)


def _binds_the_server(turn: Turn) -> bool:
    """A resumed stream repeats messages, and a redirect or a gateway's page says nothing."""
    redirected = 300 <= (turn.status or 0) < 400
    unanswered = turn.url is not None and turn.status is None
    resumes = turn.sent_header(names.LAST_EVENT_HEADER) is not None
    return not (redirected or unanswered or resumes or turn.gated or inconclusive(turn))
