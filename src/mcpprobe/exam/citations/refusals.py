"""Refusing to cite, and saying what would make a citation possible."""

import shlex
from difflib import get_close_matches

from mcpprobe.errors import UsageError
from mcpprobe.evidence.models import Record, RunEntry
from mcpprobe.evidence.root import Root
from mcpprobe.exam.bundled_runs import bundled_runs
from mcpprobe.probes.catalogue import catalogue, lookup
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.spec.revisions import MODERN, REVISIONS, check_revision
from mcpprobe.spec.terms import REVISION_PROBE, Scope, Transport


class NotObserved(UsageError):
    pass


def known_probe(probe: str) -> Probe:
    if (found := lookup(probe)) is None:
        close = get_close_matches(probe, catalogue(), n=1)
        advice = f"Did you mean {close[0]!r}?" if close else "`mcpprobe probes` lists them."
        raise UsageError(f"There is no probe {probe!r}. {advice}")
    return found


def check_subject(probe: str, revision: str) -> None:
    """Raises UsageError unless a run could yield a record of this probe at this revision."""
    check_revision(revision)
    revisions = known_probe(probe).revisions
    if revision not in revisions and probe != REVISION_PROBE:
        note = REVISIONS[revision].note
        raise UsageError(
            f"{probe} does not apply to {revision}, only to {', '.join(revisions)}."
            + (f" {note}." if note else "")
        )


def fixture_for(probe: Probe, revision: str) -> str:
    """The fixture that shows a probe."""
    page = (probe.section or "").partition("#")[0]
    if probe.fixture:
        name: str = probe.fixture
    elif probe.needs in ("auth", "token") or "authorization" in page:
        name = "oauth"
    elif probe.scope is not Scope.EXTENSION:
        name = "dual"
    elif (family := probe.id.partition(".")[0]) in ("apps", "skills"):
        name = family
    else:
        name = "modern-tasks" if revision in MODERN else "legacy-tasks"
    return f"fixture:{name}"


def fixture_transport(probe: Probe) -> Transport:
    transports = probe.fixture_on or probe.transports
    return Transport.HTTP if Transport.HTTP in transports else transports[0]


def run_command(root: Root, probe_id: str, revision: str, target: str | None = None) -> str:
    """`target` is as `run` takes it. By default, the fixture that shows the probe."""
    probe = catalogue()[probe_id]
    words = ["--revision", revision, "--only", probe.id]
    rooted = ["--root", str(root.path)] if root.path != Root.find(None).path else []
    if probe.of_client:
        mark = "{url}" if Transport.HTTP in probe.transports else "{command}"
        return f"mcpprobe client {shlex.join([*words, *rooted])} -- COMMAND {mark}"
    where = shlex.quote(fixture_for(probe, revision)) if target is None else target
    if where.startswith("fixture:"):
        if (transport := fixture_transport(probe)) is not Transport.HTTP:
            words += ["--transport", transport.value]
    elif probe.needs == "call":
        words += ["--call", "TOOL=JSON"]
    words += rooted
    pieces = [shlex.join(words), where] if "-- " in where else [where, shlex.join(words)]
    return f"mcpprobe run {' '.join(pieces)}"


def refusal(
    root: Root, probe: str, revision: str, why: str, target: str | None = None
) -> NotObserved:
    entry = lookup(probe)
    if entry is None:
        return NotObserved(why)
    if entry.scope is Scope.HOST:
        tap = f"mcpprobe tap --host {probe.removeprefix('host.')} URL"
        return NotObserved(
            f"{why} Only the traffic of a real host could show it: {tap}, "
            "or `mcpprobe hosts` for a host that its --list shows."
        )
    if entry.runs_once:
        return NotObserved(f"{why} It tests one server's own tools, with steps or --explore.")
    if entry.of_client:
        return NotObserved(f"{why} To observe it: {run_command(root, probe, revision)}")
    if target is None or (entry.needs == "fixture" and not target.startswith("fixture:")):
        return NotObserved(
            f"{why} To observe it on the reference fixture: {run_command(root, probe, revision)}"
        )
    command = run_command(root, probe, revision, target)
    if "--vary-arguments" in why:
        command = command.replace(" --call ", " --vary-arguments --call ", 1)
    return NotObserved(f"{why} To observe it: {command}")


def why_no_verdict(record: Record) -> str:
    if record.status.is_verdict:
        return "of another version of the probe"
    return f"{record.status} ({record.reason})" if record.reason else record.status


def rerun_arguments(header: RunEntry, probe: str) -> str | None:
    """The arguments with which `run` probes this target again, or None if that cannot help."""
    entry = lookup(probe)
    if header.run in bundled_runs() or not entry or header.target.transport not in entry.transports:
        return None
    if "command" in header.options:  # a client's run or a tap, which `run` cannot repeat
        return None
    target, address = header.target, header.address
    name = "" if target.name == address else f"--name {shlex.quote(target.name)}"
    if target.transport is Transport.STDIO and target.kind != "reference":
        return f"{name} -- {address}".strip()
    return f"{shlex.quote(address)} {name}".strip()
