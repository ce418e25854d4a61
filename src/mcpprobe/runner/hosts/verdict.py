"""A host's record, from one trial of it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

from mcpprobe.evidence.host_facts import failed_calls, lost_tools
from mcpprobe.evidence.redaction.redactor import ChosenName
from mcpprobe.probes.kit.finding import Finding, absent, partly, supported, unknown
from mcpprobe.runner.hosts import causes
from mcpprobe.runner.hosts.call_results import call_facts
from mcpprobe.runner.hosts.model_apis import MODEL
from mcpprobe.runner.hosts.tool_changes import tool_facts
from mcpprobe.runner.hosts.tool_lists import OwnVisit, ToolList, tool_lists
from mcpprobe.runner.hosts.trial import HostTrial
from mcpprobe.runner.passive_rules import client_named
from mcpprobe.spec.revisions import MODERN, PROTOCOL
from mcpprobe.spec.terms import Status
from mcpprobe.wire.client_exchange import ClientExchange
from mcpprobe.wire.exchange import Exchange, Failure, Process
from mcpprobe.wire.replies import describe
from mcpprobe.wire.values import Object, version_in

_OPENINGS = ("initialize", "server/discover")
_LISTS = ("tools/list", "prompts/list", "resources/list")  # a host may wait for them all
_LIST_CHANGED = "notifications/tools/list_changed"
_FAILED_IN_THE_HOST = ("not-sent", "misrouted", "not-shown", "invalid-result")


class HostVerdict:
    """`own` is mcpprobe's visit to the server, where the host's traffic lacks the whole list."""

    def __init__(self, trial: HostTrial, own: OwnVisit | None = None) -> None:
        self.trial, self.own = trial, own
        self.exchanges = trial.tap.exchanges
        self._requests = [e for e in self.exchanges if e.ids and e.method]
        self._lists = tool_lists(self.exchanges)

    @cached_property
    def served(self) -> ClientExchange | None:
        """A request of the session in which the host got furthest."""
        results = [e for e in reversed(self._requests) if e.is_result and e.revision]
        if self._declined_offer:
            return None
        return next((e for e in results if e.method == "tools/list"), next(iter(results), None))

    @cached_property
    def _declined_offer(self) -> str | None:
        """The server's counter-offer of a revision, if the host went no further."""
        if not self._requests or any(e.method not in (*_OPENINGS, None) for e in self.exchanges):
            return None
        last = self._requests[-1]
        offered = version_in(last.result.get("protocolVersion"))
        return offered if offered in PROTOCOL and offered != last.version else None

    @property
    def revision(self) -> str:
        """The one that was agreed on or, failing that, last asked for."""
        tried = [self.served] if self.served else reversed(self._requests)
        return next((e.revision for e in tried if e.revision), PROTOCOL[-1])

    @cached_property
    def listed(self) -> ToolList:
        known = [*self._lists, *([self.own.listed] if self.own else [])]
        longest = max(known, key=lambda each: len(each.tools), default=ToolList([]))
        return next((each for each in known if each.is_whole), longest)

    @cached_property
    def tools(self) -> list[Object]:
        """A tool that was added or removed while the host ran counts only if it was offered."""
        first = self.listed.tools
        names = {tool["name"] for tool in first}
        later = {t["name"]: t for each in self._lists for t in each.tools if t["name"] not in names}
        last = next((each for each in reversed(self._lists) if each.is_whole), self.listed)
        lasting = names & {tool["name"] for tool in last.tools}
        facts = tool_facts([*first, *later.values()], self.trial.model.offered)
        return [tool for tool in facts if tool["offered_as"] is not None or tool["name"] in lasting]

    @cached_property
    def calls(self) -> list[Object]:
        lists = [self.listed, *self._lists]
        names = {tool["name"] for each in lists for tool in each.tools}
        attempts = self.trial.model.attempts
        made = [call_facts(a, a.among(self.exchanges), a.call.tool in names) for a in attempts]
        for attempt, call in zip(attempts, made, strict=True):
            if call["outcome"] == "not-listed" and self._is_stale(attempt.began):
                call["outcome"] = "stale-list"
        left = "not-asked" if self.trial.model.offered else "not-offered"
        return made + [
            {"tool": ChosenName(call.tool), "outcome": left, "model_saw": []}
            for call in self.trial.calls[len(attempts) :]
        ]

    def _is_stale(self, moment: int) -> bool:
        """The server had said by then that its tools changed, and the host had not asked again."""
        frames = (frame for exchange in self.exchanges for frame in exchange.frames)
        told = [
            frame.order
            for frame in frames
            if frame.order < moment and any(m.method == _LIST_CHANGED for m in frame.messages)
        ]
        asked = (e.order for e in self._requests if e.method == "tools/list" and e.order < moment)
        return max(told, default=0) > max(asked, default=0)

    @cached_property
    def causes(self) -> dict[str, list[str]]:
        """The probes that account for what was lost or changed, each with its tools."""
        if not self.served:
            return {probe: [] for probe in self._refusals()}
        if not self.trial.model.offered and (refused := causes.of_refused_list(self.listed)):
            return refused
        listed = {t["name"]: t for each in (*self._lists, self.listed) for t in each.tools}
        read = {tool["name"] for each in self._lists for tool in each.tools}
        found = [causes.of_tools(self.tools, listed, read)]
        for attempt, call in zip(self.trial.model.attempts, self.calls, strict=False):
            sent = attempt.among(self.exchanges)
            result = sent[-1].result if sent else {}
            found.append(causes.of_call(call, listed.get(call["tool"], {}), result))
        is_cut = self.trial.model.instructions == "cut"
        named = causes.by_probe(chain(*found))
        return named | {"interop.instructions-length": []} if is_cut else named

    def _refusals(self) -> Iterator[str]:
        """Why the host did not connect to a server that served mcpprobe."""
        if (offered := self._declined_offer) and offered > str(self._requests[-1].version):
            yield "interop.older-revision"
        if not (self.own and self.own.opening.is_result and self._requests):
            return
        if self.trial.tap.is_old_sse and all(e.status in (404, 405) for e in self._requests):
            yield "interop.streamable-http"
        elif self.own.opening.method == "server/discover" and self.revision not in MODERN:
            yield "interop.serves-initialize"

    @cached_property
    def crashed(self) -> Process | None:
        """The last process of a stdio server that failed by itself."""
        processes = (e.process for e in reversed(self.exchanges) if e.process)
        return next((each for each in processes if each.exit_code and not each.signalled), None)

    @property
    def quotes(self) -> tuple[str, ...]:
        """For each call that failed, what the model was told. It is shown and never stored."""
        pairs = zip(self.trial.model.attempts, self.calls, strict=False)
        return tuple(a.reply.text if a.reply and c["outcome"] != "ok" else "" for a, c in pairs)

    @property
    def needs_control(self) -> bool:
        """Whether it failed without showing that the host can be driven at all."""
        outcomes = {call["outcome"] for call in self.calls}
        calls_fail = "ok" not in outcomes and not outcomes.isdisjoint(_FAILED_IN_THE_HOST)
        return not self.obstacle and (not self.trial.model.offered or calls_fail)

    @cached_property
    def obstacle(self) -> Finding | None:
        """What kept the trial from reaching a verdict, if anything did."""
        trial = self.trial
        if gated := next((e for e in self.exchanges if e.gated and trial.tap.is_blocked), None):
            reason = "the server asks for credentials"
            return Finding(Status.AUTH_REQUIRED, describe(gated), reason=reason, exchanges=(gated,))
        if trial.tap.is_blocked:
            moved = [e for e in self.exchanges if 300 <= (e.status or 0) < 400]
            return _lost("redirect", "the server sent the host to another origin", *moved[-1:])
        for exchange in self.exchanges:
            if exchange.failure in (Failure.UNREACHABLE, Failure.LIMIT):
                return _lost(exchange.failure, exchange.cause, exchange)
        if trial.unfinished:
            waiting = [e for e in self._requests if _is_open(e)][-1:]
            what = "".join(f", and {e.method} had no answer" for e in waiting)
            return _lost(trial.unfinished.kind, trial.unfinished.cause + what, *waiting)
        for exchange in self._requests:
            if self._was_never_served(exchange) and exchange.busy:
                return _lost("refused", f"{exchange.method} got {describe(exchange)}", exchange)
            if self._was_too_slow(exchange):
                cause = f"the host did not wait for the server's answer to {exchange.method}"
                return _lost(Failure.TIMEOUT, cause, exchange)
        return None

    def finding(self, who: str) -> Finding:
        return self.obstacle or self._judged(who)

    def facts(self) -> Object:
        model, opening = self.trial.model, self.served or next(iter(self._requests), None)
        asked = (e.version for e in self._requests if e.method in _OPENINGS)
        is_seen = model.first_turn is not None or not self.obstacle
        return {
            "model": MODEL,
            "connected": self.served is not None,
            "asked_for": [v for v in dict.fromkeys(map(str, asked)) if v in PROTOCOL],
            "client_info": opening and client_named(opening, self._requests),
            "client_capabilities": opening and sorted(opening.declared),
            "pages_read": max((len(each.pages) for each in self._lists), default=0),
            "pages": len(self.listed.pages),
            "instructions": model.instructions,
            "tools": self.tools if is_seen else [],
            "calls": self.calls if is_seen else [],
            "causes": None if self.obstacle else self.causes or None,
        }

    def _judged(self, who: str) -> Finding:
        own = self.own.opening if self.own else None
        if not self.served:
            if own and not own.response:
                return _lost(own.failure or "refused", f"the server gave {describe(own)}", own)
            return absent(f"{who} did not connect; {self._last_words()}", *self._requests[-2:])
        calls = [e for attempt in self.trial.model.attempts for e in attempt.among(self.exchanges)]
        shown = (*self.listed.pages, *calls) or (self.served,)
        refusal = next((page for page in self.listed.pages if not page.is_result), None)
        lost, failed = lost_tools({"tools": self.tools}), failed_calls({"calls": self.calls})
        offered = sum(tool["offered_as"] is not None for tool in self.tools)
        if not (offered or lost):
            if refusal and refusal.is_error:
                return absent(f"{who} got no tools; tools/list got {describe(refusal)}", refusal)
            why = f"tools/list got {describe(refusal)}" if refusal else "the server lists no tools"
            return unknown(f"{who} connected, and {why}", *shown)
        total = offered + len(lost)
        observed = f"{who} offered a stand-in model {_share(offered, total)} tools"
        if total == 1:
            observed = (
                f"{who} {'offered' if offered else 'did not offer'} a stand-in model the tool"
            )
        observed += _calls_said(self.calls) * bool(offered)
        if lost or failed:
            finding = partly(observed, *shown, violates=False)
            subjects = tuple(dict.fromkeys([*lost, *failed]))
            return replace(finding if offered else absent(observed, *shown), subjects=subjects)
        if not self.listed.is_whole:
            return unknown("the server's whole list of tools could not be read", *shown)
        return supported(observed, *shown)

    def _last_words(self) -> str:
        if not self._requests:
            return "it sent no MCP request"
        last = self._requests[-1]
        if self.crashed and not last.response:
            methods = " and then ".join(dict.fromkeys(str(e.method) for e in self._requests))
            return f"the server exited after {methods}"
        if self._declined_offer:
            return f"it asked for {last.version}, and the server offered {self._declined_offer}"
        if last.is_result:
            return f"{last.method} got a result with no revision that is tracked"
        return (
            f"{last.method} got {describe(last) if last.status or last.response else 'no answer'}"
        )

    def _was_never_served(self, exchange: ClientExchange) -> bool:
        """Hosts try again, and fall back from `server/discover`."""
        alike = _OPENINGS if exchange.method in _OPENINGS else (exchange.method,)
        later = (e for e in self._requests if e.order >= exchange.order and e.method in alike)
        matters = exchange.method in (*_OPENINGS, "tools/list", "tools/call")
        return matters and not any(
            e.is_result and e.params.get("name") == exchange.params.get("name") for e in later
        )

    def _was_too_slow(self, exchange: ClientExchange) -> bool:
        """The host went on, or gave up, while a live server still owed it an answer."""
        if self.crashed:
            return False
        if exchange.method == "tools/call":
            return _is_open(exchange) and not _asks_the_client(exchange)
        if self.trial.model.offered or exchange.method not in (*_OPENINGS, *_LISTS):
            return False
        if exchange.method == "server/discover" and exchange is not self._requests[-1]:
            return False
        if exchange.method in _LISTS[1:]:
            return _is_open(exchange)
        turn, asked = self.trial.model.first_turn, (exchange.method, exchange.params.get("cursor"))
        tries = (e for e in self._requests if (e.method, e.params.get("cursor")) == asked)
        return all(_is_open(e) or (turn is not None and e.replied > turn) for e in tries)


def _is_open(exchange: Exchange) -> bool:
    is_over = exchange.response or exchange.failure or exchange.http_error
    is_accepted = exchange.ended and exchange.status == 200
    return not (is_over or is_accepted or exchange.method == "subscriptions/listen")


def _asks_the_client(exchange: Exchange) -> bool:
    return any(message.is_request for message in exchange.messages)


def _lost(kind: str, cause: str, *exchanges: Exchange) -> Finding:
    return unknown(cause, *exchanges).noting(lost=str(kind))


def _calls_said(calls: list[Object]) -> str:
    worked = sum(call["outcome"] == "ok" for call in calls)
    if len(calls) == 1:
        return "; the named call " + ("worked" if worked else "failed")
    return f"; {_share(worked, len(calls))} named calls worked" if calls else ""


def _share(part: int, total: int) -> str:
    if part == total:
        return "both" if total == 2 else f"all {total:,}"
    return f"{part:,} of the {total:,}" if part else f"none of the {total:,}"
