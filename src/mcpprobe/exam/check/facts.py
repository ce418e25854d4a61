"""What a conforming record shows about a server's answer, and what else would have conformed."""

from dataclasses import dataclass
from functools import cache

from mcpprobe.evidence.models import Record
from mcpprobe.exam.check.answers import (
    COMPLETE,
    ERROR,
    INPUT_REQUIRED,
    TASK,
    TOOL_ERROR,
    Aspect,
    Value,
    code,
    read_answer,
    status,
)
from mcpprobe.probes.catalogue import catalogue
from mcpprobe.spec import names
from mcpprobe.spec.terms import Scope

# These pass when an odd request is served all the same, so any refusal is at odds with them.
SERVED = frozenset(
    {
        "headers.names-case-insensitive",
        "http.last-event-id-ignored",
        "http.protocol-version-absent-default",
        "http.session-header-ignored",
        "meta.client-info-optional",
        "mrtr.extra-input-ignored",
        "ping.empty-result",
        "tasks.legacy.ignored-when-undeclared",
    }
)
# These pass only on seeing this type of result.
RESULTS = {
    "mrtr.missing-input-asked-again": INPUT_REQUIRED,
    "mrtr.result-shape": INPUT_REQUIRED,
    "tasks.ext.create-result": TASK,
    "tools.execution-error-in-result": TOOL_ERROR,
    "tools.invalid-arguments-is-error": TOOL_ERROR,
}
# These take any code, where the specification gives one only as an example.
USUAL = {
    "tools.unknown-tool-error": code(names.INVALID_PARAMS),
    "tools.malformed-call-error": code(names.INVALID_PARAMS),
}
# Conforming answers that the claim does not spell out as a number.
ALSO = {
    "headers.protocol-version-missing": {status(200), code(names.UNSUPPORTED_VERSION)},
    "http.get-stream-or-405": {status(200)},
    "meta.missing-protocol-version": {code(names.HEADER_MISMATCH)},
    "tasks.legacy.required-tool-32601": {code(names.INVALID_REQUEST)},
    "tools.malformed-call-error": {code(names.INVALID_REQUEST)},
}
# The second probe's claim settles more about the same reply, at the revisions that have it.
COMPANIONS = {
    "jsonrpc.unknown-method": "http.method-not-found-404",
    "version.unsupported-error-data": "version.unsupported-error",
}


@dataclass(frozen=True)
class Facts:
    seen: frozenset[Value]
    allowed: frozenset[Value]  # what was seen, and each alternative that the probe passes
    settled: frozenset[Aspect]  # where anything outside `allowed` would not conform
    any_error_status: bool

    def allows(self, value: Value) -> bool:
        is_error_status = value.aspect is Aspect.STATUS and value.name >= "400"
        return value in self.allowed or (is_error_status and self.any_error_status)

    def rules_out(self, value: Value) -> bool:
        return value.aspect in self.settled and not self.allows(value)

    def differs(self, value: Value) -> bool:
        """Something else was seen, whether or not this would have conformed too."""
        shown = value.aspect in self.settled or any(v.aspect is value.aspect for v in self.seen)
        return shown and value not in self.seen


@cache
def claimed(probe: str, revision: str) -> frozenset[Value]:
    """The answers that a probe's claim speaks for."""
    entry, companion = catalogue()[probe], catalogue().get(COMPANIONS.get(probe, ""))
    values = {*read_answer(entry.claim).asserted, *ALSO.get(probe, ())}
    if companion and revision in companion.revisions:
        values |= read_answer(companion.claim).asserted
    values |= {value for value in (USUAL.get(probe), RESULTS.get(probe)) if value}
    return frozenset(values)


def facts_of(record: Record) -> Facts | None:
    """None unless the behaviour was seen, by the probe as the catalogue now has it."""
    probe = catalogue().get(record.probe)
    if not (probe and probe.version == record.probe_version and record.status.passed):
        return None
    if probe.of_client or probe.scope is Scope.HOST:  # the server's answers there were not judged
        return None
    wanted = claimed(probe.id, record.revision) | read_answer(record.expected).asserted
    first = {
        make(record.facts[name])
        for name, make in (("error_code", code), ("http_status", status))
        if isinstance(record.facts.get(name), int)
    }
    if probe.judges:  # its first exchange is any one, and counts only where the claim is about it
        seen = first & wanted
    else:
        seen = first | read_answer(record.observed or "").asserted
        if record.observed and "HTTP" not in record.observed:  # perhaps the status of a side step
            seen = {value for value in seen if value.aspect is not Aspect.STATUS or value in wanted}
    has_code = any(value.aspect is Aspect.CODE for value in seen)
    seen |= {ERROR} if has_code else set()
    seen |= {RESULTS[probe.id]} if probe.id in RESULTS else set()

    settled = {value.aspect for value in seen & wanted} - {Aspect.RESULT}
    any_error_status = "error status" in probe.claim
    if probe.id in RESULTS or probe.id in SERVED or (ERROR in seen & wanted and _refuses(record)):
        settled.add(Aspect.RESULT)
    if probe.id in SERVED:
        settled |= {value.aspect for value in seen}
    allowed = seen | wanted
    if not seen & {ERROR, INPUT_REQUIRED, TASK}:
        allowed |= {COMPLETE}
    return Facts(frozenset(seen), frozenset(allowed), frozenset(settled), any_error_status)


def _refuses(record: Record) -> bool:
    """Whether the probe passes on nothing but an error."""
    return record.expected != catalogue()[record.probe].claim or "gets error" in record.expected
