"""A tap's records: the host's, and the passive rules for both sides."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import chain

from mcpprobe.evidence.models import Diagnosis
from mcpprobe.evidence.redaction.exchanges import stderr_end
from mcpprobe.probes.catalogue import client_probes, server_probes
from mcpprobe.probes.kit.client_traffic import ClientTraffic, ScenarioRun
from mcpprobe.probes.kit.expect import inconclusive
from mcpprobe.probes.kit.finding import Finding, absent, partly, supported, unknown, untested
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.probes.kit.traffic import Traffic
from mcpprobe.runner.passive_rules import client_named, concluded, judge_client
from mcpprobe.runner.plan import Plan
from mcpprobe.spec import names
from mcpprobe.spec.revisions import MODERN, PROTOCOL
from mcpprobe.spec.terms import REVISION_PROBE, Status, Transport
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.exchange import Exchange, Failure
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import as_object

_POINT_IT = "Check that the host is set up to go through the tap, and use the server from it."


class TapVerdicts:
    def __init__(self, plan: Plan, transport: Transport, exchanges: list[ClientExchange]) -> None:
        self._plan, self._transport, self._exchanges = plan, transport, exchanges

    def revisions(self) -> list[str]:
        """Those that were agreed on or, failing that, asked for."""
        agreed = {t.revision for t in self._exchanges if t.session and t.session.first_served}
        asked = {exchange.revision for exchange in self._exchanges}
        found = ([r for r in PROTOCOL if r in among] for among in (agreed, asked))
        return next(filter(None, found), [PROTOCOL[-1]])

    def at(self, revision: str) -> list[tuple[Probe, Finding]]:
        exchanges = [exchange for exchange in self._exchanges if exchange.revision == revision]
        of_host = self._plan.probes[0], _host_finding(host_of(self._plan), exchanges)
        return [of_host, *self.rules_at(revision)]

    def rules_at(self, revision: str) -> list[tuple[Probe, Finding]]:
        traffic = ClientTraffic(revision, self._transport, [ScenarioRun(self._exchanges)])
        host, findings = host_of(self._plan), self._of_server(traffic)
        for probe in client_probes().values():
            if probe.tap and probe.applies(revision, self._transport):
                findings.append((probe, judge_client(probe, traffic).noting(host=host)))
        return findings

    def diagnosis(self, unread: list[ClientExchange], is_first: bool) -> Diagnosis | None:
        if unread:
            return Diagnosis(
                cause=f"the tap relayed {len(unread):,} of the exchanges without reading them "
                "whole: a message passed a limit, or had an encoding that it cannot undo",
                next_step="The other verdicts stand. Keep messages under the limits, and "
                "compress with gzip or not at all.",
            )
        if not is_first or any(
            exchange.response and exchange.revision for exchange in self._exchanges
        ):
            return None
        cause, advice = self._cause()
        process = next((exchange.process for exchange in self._exchanges if exchange.process), None)
        said = stderr_end(process, self._plan.redactor) if process else None
        return Diagnosis(
            cause=self._plan.redactor.statement(cause), next_step=advice, stderr_end=said or None
        )

    def _cause(self) -> tuple[str, str]:
        if failed := next((exchange for exchange in self._exchanges if exchange.failure), None):
            return failed.cause, failed.advice or _POINT_IT
        last = next((exchange for exchange in reversed(self._exchanges) if exchange.ids), None)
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

    def _of_server(self, traffic: ClientTraffic) -> list[tuple[Probe, Finding]]:
        binding = [exchange for exchange in traffic.exchanges if _binds_the_server(exchange)]
        served = [exchange for exchange in binding if exchange.is_result]
        openings = [
            exchange for exchange in served if exchange.method in ("initialize", "server/discover")
        ]
        earlier = (t.session.first_served for t in binding if t.session and t.session.first_served)
        opening = next(chain(openings, earlier, served), None)
        if opening:
            spoken = supported(f"the host got results under {traffic.revision}", opening)
        else:
            spoken = unknown("the host got no result", *traffic.exchanges).noting(lost="no-result")
        whole = [
            t
            for t in binding
            if traffic.modern or t.in_whole_session or (t.session and t.session.continued)
        ]
        findings = [(server_probes()[REVISION_PROBE], spoken)]
        seen = {"any-traffic": binding, "whole-session": whole}
        views = {tap: opening and self._traffic(opening, [*each]) for tap, each in seen.items()}
        for probe in server_probes().values():
            if probe.tap and probe.judges and probe.applies(traffic.revision, self._transport):
                finding = untested(f"the server gave no result; see {REVISION_PROBE}")
                if view := views[probe.tap]:
                    finding = concluded(probe, partial(probe.judges, view))
                findings.append((probe, finding))
        return findings

    def _traffic(self, opening: ClientExchange, exchanges: list[Exchange]) -> Traffic:
        authenticated = opening.sent_header("Authorization") is not None
        traits = replace(self._plan.traits, authenticated=authenticated)
        revision, declared = str(opening.revision), as_object(opening.result.get("capabilities"))
        return Traffic(
            revision, revision in MODERN, self._transport, traits, opening, declared, exchanges
        )


def host_of(plan: Plan) -> str:
    return plan.probes[0].id.removeprefix("host.")


def _binds_the_server(exchange: ClientExchange) -> bool:
    """A resumed stream repeats messages, and a redirect or a gateway's page says nothing."""
    redirected = 300 <= (exchange.status or 0) < 400
    unanswered = exchange.url is not None and exchange.status is None
    resumes = exchange.sent_header(names.LAST_EVENT_HEADER) is not None
    return not (redirected or unanswered or resumes or exchange.gated or inconclusive(exchange))


CLAIMED = "the host's name is the user's claim, and clientInfo is the client's; neither is verified"

_GREETINGS = ("initialize", "server/discover", "ping")
_MOST_OPERATIONS = 40


def _host_finding(host: str, exchanges: list[ClientExchange]) -> Finding:
    """`exchanges` are those of one revision."""
    requests = [exchange for exchange in exchanges if exchange.ids and exchange.method]
    if not requests:
        return untested("the host sent no MCP request")
    seen = Counter(_operation(exchange) for exchange in requests)
    unanswered = _unanswered(requests)
    finding = _verdict(requests, unanswered, _has_crashed(exchanges))
    return replace(finding, reason="; ".join(filter(None, (finding.reason, CLAIMED)))).noting(
        host=host,
        host_named_by="user",
        operations=dict(seen.most_common(_MOST_OPERATIONS)),
        unanswered=list(unanswered)[:_MOST_OPERATIONS] or None,
        failed_calls=len(_calls(requests)[0]) if "tools/call" in seen else None,
        client_info=client_named(requests[0], requests),
    )


def _operation(exchange: ClientExchange) -> str:
    """A method is repeated in a record only where it looks like one."""
    method = exchange.method or ""
    return method if re.fullmatch(r"[A-Za-z][\w./-]{0,59}", method, re.ASCII) else "another method"


def _unanswered(requests: list[ClientExchange]) -> dict[str, ClientExchange]:
    """The operations that never got the server's answer. A subscription needs none."""
    answered = {
        _operation(exchange)
        for exchange in requests
        if exchange.is_result or _was_refused(exchange)
    }
    passed_over = {*answered, *_GREETINGS, "subscriptions/listen"}
    return {
        _operation(exchange): exchange
        for exchange in requests
        if _operation(exchange) not in passed_over
    }


def _calls(requests: list[ClientExchange]) -> tuple[list[ClientExchange], int]:
    """The tool calls that failed, and how many worked. A model's mistakes make some fail."""
    calls = [exchange for exchange in requests if exchange.method == "tools/call"]
    failed = [call for call in calls if call.is_tool_error or _was_refused(call)]
    final = [call for call in calls if call.result.get("resultType") != "input_required"]
    return failed, sum(call.is_result and not call.is_tool_error for call in final)


def _has_failed(exchange: ClientExchange) -> bool:
    return exchange.http_error or exchange.failure in (Failure.UNREACHABLE, Failure.CLOSED)


def _has_crashed(exchanges: list[ClientExchange]) -> bool:
    return any(t.process and t.process.exit_code and not t.process.signalled for t in exchanges)


def _verdict(
    requests: list[ClientExchange], unanswered: dict[str, ClientExchange], has_crashed: bool
) -> Finding:
    served = {
        _operation(exchange): exchange for exchange in reversed(requests) if exchange.is_result
    }
    used = {name: exchange for name, exchange in served.items() if name not in _GREETINGS}
    refused = {
        _operation(exchange): exchange
        for exchange in requests
        if _operation(exchange) not in served and _was_refused(exchange)
        # A host may try for a feature that the server never claimed to have.
        if not (served and exchange.code == names.METHOD_NOT_FOUND)
    }
    refusals = "; ".join(
        f"{name} got {describe(exchange)}" for name, exchange in list(refused.items())[:3]
    )
    if used:
        observed = f"the server gave results for {', '.join(sorted(used)[:8])}"
        silence = "; ".join(f"{name} got no answer" for name in list(unanswered)[:3])
        failed, worked = _calls(requests)
        failures = f"{len(failed):,} of {len(failed) + worked:,} tool calls failed" * bool(failed)
        observed = "; ".join(filter(None, (observed, refusals, silence, failures)))
        shown = (*refused.values(), *unanswered.values(), *used.values(), *failed)
        # Silence alone may only mean that the host did not wait.
        is_broken = any(has_crashed or _has_failed(exchange) for exchange in unanswered.values())
        if refused or is_broken or (failed and not worked):
            return partly(observed, *shown, violates=False)
        return supported(observed, *used.values(), *unanswered.values())
    if refused:
        return absent(refusals, *refused.values())
    if gated := next((exchange for exchange in requests if exchange.gated), None):
        reason = "the server asks the host for credentials"
        return Finding(Status.AUTH_REQUIRED, describe(gated), reason=reason, exchanges=(gated,))
    if served:
        return unknown("the host connected, and got nothing else from the server", *served.values())
    return unknown("the server answered none of the host's requests", *requests)


def _was_refused(exchange: ClientExchange) -> bool:
    """By the MCP server itself. A bare HTTP error may be a proxy's."""
    return exchange.is_error and not (exchange.gated or exchange.from_gateway)
