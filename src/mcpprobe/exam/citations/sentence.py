"""The sentence that cites a record.

It has no double quote, backslash, backtick, asterisk, angle bracket or colon before a space, and no
square bracket but the token's, so that it means the same in JSON, YAML, CSV and Markdown.
`mentions` finds it again.
"""

import re
import unicodedata
from collections.abc import Sequence

from mcpprobe.evidence.models import Record, ServerInfo, TargetInfo
from mcpprobe.evidence.redaction.redactor import without_ratings
from mcpprobe.evidence.store.runs import Run
from mcpprobe.probes.catalogue import lookup
from mcpprobe.spec.terms import OF_CLIENTS, Level
from mcpprobe.wire.values import as_object

_LONGEST_NAME = 80
_MOST_NAMED = 2
_OMITTED = "..."


def token(record_id: str | None) -> str:
    return f"[mcpprobe:{record_id}]"


def compose(
    run: Run,
    record: Record,
    dissenters: Sequence[TargetInfo] = (),
    agreeing: Sequence[TargetInfo] = (),
    optional: bool = False,
    more: bool = False,
) -> str:
    """With `optional`, the dissenters merely lack a behaviour that no rule demands of them.

    With `more`, not every target was compared.
    """
    target = run.header.target
    return (
        f"On {record.observed_at[:10]}, mcpprobe {_deed(run, record)} "
        f"over {target.transport.label} at revision {_name(record.revision)} "
        f"to check whether {_claim(record)}; "
        f"probe {_plain(record.probe)} recorded {outcome(record)}"
        f"{_dissent(dissenters, [target, *agreeing], optional, more)}. {token(record.id)}"
    )


def compose_short(run: Run, record: Record) -> str:
    """For learners: the rule, the day on which it was tested, and where to read it."""
    probe, claim = lookup(record.probe), _claim(record)
    url = probe.spec_url(record.revision) if probe else None
    if not record.status.passed:
        claim = f"{_target(run.header.target)} did not show that {claim}"
    strength = "optional" if record.level is Level.MAY else f"a {record.level}"
    return (
        f"In MCP {_name(record.revision)}, {claim} ({strength}, tested {record.observed_at[:10]}"
        f"{f', see {url}' if url else ''}). {token(record.id)}"
    )


def outcome(record: Record) -> str:
    """The status, and what was seen."""
    violation = f", a violation of a {record.violation}" if record.violation else ""
    seen = _seen(record)
    return f"{record.status}{violation}" + (f" ({seen})" if seen else "")


def server_of(run: Run, record: Record) -> ServerInfo | None:
    """How the server named itself at the record's revision, or failing that at another."""
    named = [other for other in run.records if other.server]
    return next((r.server for r in named if r.revision == record.revision), None) or next(
        (r.server for r in named), None
    )


def tapped_host(run: Run) -> str | None:
    """The host as its user named it, if the run is a tap's."""
    host = run.header.options.get("host")
    return host if isinstance(host, str) else None


def _deed(run: Run, record: Record) -> str:
    host, given = tapped_host(run), as_object(record.facts.get("client_info"))
    own_name, version = (_name(str(given.get(key, ""))) for key in ("name", "version"))
    named = (
        f"a host said to be {_name(host)}" if host else f"the client {_target(run.header.target)}"
    )
    if host and run.header.options.get("command") == "hosts":
        facts = next(other.facts for other in run.records if other.probe == f"host.{host}")
        named = f"the host {_name(host)} {_name(facts.get('host_version') or '')}".strip()
        named += " with a stand-in model"
        if not record.probe.startswith(OF_CLIENTS):
            return f"watched {named} use {_server(run, record)}"
    if record.probe.startswith(OF_CLIENTS):
        return f"watched {named} ({_details(own_name, version)})"
    if host:
        calling = f", which called itself {f'{own_name} {version}'.strip()}," if own_name else ""
        return f"watched {named}{calling} use {_server(run, record)}"
    return f"{_action(record)} {_server(run, record)}"


def _details(own_name: str, version: str) -> str:
    if not own_name:
        return f"version {version}" if version else "version not stated"
    return f"{own_name} {version}" if version else f"{own_name}, version not stated"


def _action(record: Record) -> str:
    method, probe = record.facts.get("method"), lookup(record.probe)
    if probe and probe.malformed:
        return "sent malformed input to"
    if not isinstance(method, str):
        return "probed"
    if probe and probe.judges:
        return f"sent requests such as {_name(method)} to"
    return f"sent {_name(method)} to"


def _server(run: Run, record: Record) -> str:
    target, server = run.header.target, server_of(run, record)
    name = _target(target)
    own_name = _name(server.name or "") if server else ""
    version = _name(server.version or "") if server else ""
    details = _details("" if own_name == name else own_name, version)
    if target.kind != "reference":
        return f"{name} ({details})"
    faulty = "deliberately faulty " if has_planted_fault(run) else ""
    return f"its own {faulty}reference fixture {name} ({details})"


def has_planted_fault(run: Run) -> bool:
    return run.header.target.kind == "reference" and "+" in run.header.address


def _claim(record: Record) -> str:
    probe = lookup(record.probe)
    current = probe is not None and probe.version == record.probe_version
    claim = probe.claim if probe and current else record.expected
    if not claim.endswith("."):
        return f"the answer is {_plain(claim)}"
    claim = re.split(r"(?<=[^.])\. (?=[A-Z`])", claim)[0].removesuffix(".")
    claim = re.sub(r'"(\w+)": ', r"\1 set to ", claim)
    claim = re.sub(r": (.*)", r" (\1)", claim)
    if re.match(r"(?!Streamable|Origin)[A-Z][a-z]*[ ,]", claim):
        claim = claim[0].lower() + claim[1:]
    return _plain(claim)


def _seen(record: Record) -> str:
    seen = "; ".join(map(_labelled, (record.observed or "").split("; ")))
    code, status = record.facts.get("error_code"), record.facts.get("http_status")
    if code and f"gets error {code}" in record.expected and str(code) not in seen:
        seen += f"; the first was {f'HTTP {status} with ' if status else ''}error {code}"
    return _plain(seen)


def _labelled(part: str) -> str:
    label, colon, outcome = part.partition(": ")
    if colon and re.match(r"[\d,]+ of ", label):
        return f"in {label}, {outcome}"
    if not re.match(r"(?:after|as|before|in|on|with|without) ", label):
        label = f"for {label}"
    if outcome.startswith(("HTTP ", "error ", "a result")):
        return f"{outcome} {label}"
    return f"{label}, {outcome}" if colon else part


def _dissent(
    dissenters: Sequence[TargetInfo], agreeing: Sequence[TargetInfo], optional: bool, more: bool
) -> str:
    names = list(dict.fromkeys(_told_apart(target, agreeing) for target in dissenters))
    if not names:
        return ""
    if len(names) > _MOST_NAMED + 1:
        names[_MOST_NAMED:] = [f"{'at least ' * more}{len(names) - _MOST_NAMED} other targets"]
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f", though {listed} {'did not show it' if optional else 'disagreed'}"


def _told_apart(target: TargetInfo, agreeing: Sequence[TargetInfo]) -> str:
    """A server may agree on one transport and not on another."""
    # Where all of it is alike, one record is a tap's and the other a run's.
    transports = {o.transport for o in agreeing if o.name == target.name and o != target}
    if target.transport in transports:
        return f"{_target(target)} with other authentication"
    return _target(target) + (f" over {target.transport.label}" if transports else "")


def _target(target: TargetInfo) -> str:
    """The user chose this name, so a URL stays one."""
    return _name(re.sub(r"\?\S*|\[redacted\]@", "", target.name), also=":@") or "a server"


def _name(text: str, also: str = "") -> str:
    """Without the punctuation that the sentence is recognised by, or that would make a link."""
    text = unicodedata.normalize("NFKC", text)
    text = re.sub(rf"[^\w./+{also}-]+|(?<![^\W_])_+|_+(?![^\W_])", " ", text)
    text = re.sub(r"(?i)\b(www)\.", r"\1 ", text)
    words = [word.strip(".:") for word in text.split()]
    # Wrapping could put a lone dash or plus at the start of a line, where it would begin a list.
    text = " ".join(word for word in words if any(map(str.isalnum, word)))
    if len(text) > _LONGEST_NAME:
        text = text[:_LONGEST_NAME].rstrip(" _.:") + _OMITTED
    return without_ratings(text, _OMITTED)


def _plain(text: str) -> str:
    text = "".join(c if c.isprintable() else " " for c in text)
    text = re.sub(r'[`"\\*<>#|~]', "", text).replace("[", "(").replace("]", ")")
    text = re.sub(r"(?<!\.)[.!?] ", "; ", text)  # it must stay one sentence
    return without_ratings(" ".join(re.sub(r":(?= |$)", ",", text).split()), _OMITTED)
