"""`mcpprobe explain`."""

import asyncio
from collections.abc import Iterator
from typing import Annotated

import typer

from mcpprobe.cli.common import (
    DebugOption,
    Format,
    FormatOption,
    complete_probe,
    print_json,
    print_lines,
)
from mcpprobe.errors import UsageError
from mcpprobe.findings.derive import of_result
from mcpprobe.probes.catalogue import catalogue, lookup, matching
from mcpprobe.probes.kit.registry import Probe
from mcpprobe.report.explain import Example, explanation_document, explanation_lines
from mcpprobe.runner.demonstration import stages
from mcpprobe.runner.pipeline import run_source
from mcpprobe.runner.plan import plan_run
from mcpprobe.runner.server.source import ServerSource
from mcpprobe.spec.revisions import HANDSHAKE
from mcpprobe.spec.terms import Transport
from mcpprobe.targets.options import Options


def explain(
    probe: Annotated[str, typer.Argument(metavar="PROBE", autocompletion=complete_probe)],
    format: FormatOption = Format.TEXT,
    debug: DebugOption = False,
) -> None:
    if (found := lookup(probe)) is None:
        first, *others = matching(probe)
        if others:
            raise UsageError(f"{probe!r} matches {len(others) + 1} probes. Name one, as {first}.")
        found = catalogue()[first]
    examples = list(_examples(found))
    if format is Format.JSON:
        print_json(explanation_document(found, examples))
    else:
        print_lines(explanation_lines(found, examples))


def _examples(probe: Probe) -> Iterator[Example]:
    """Made now, on loopback, so that they cannot differ from what the probe does."""
    for fixture, newest, transport in reversed(stages(probe)):
        # Some faults show only at an earlier revision, or in the traffic of other probes.
        for revision, only in ((newest, (probe.id,)), (newest, ()), (HANDSHAKE[-2], ())):
            wrong = _example("wrong", probe, f"{fixture}+{probe.id}", revision, transport, only)
            if wrong and wrong.record.status.is_verdict and not wrong.record.status.passed:
                right = _example("right", probe, fixture, revision, transport, only)
                yield from filter(None, (right, wrong))
                return


def _example(
    label: str,
    probe: Probe,
    fixture: str,
    revision: str,
    transport: Transport,
    only: tuple[str, ...],
) -> Example | None:
    plan = plan_run(f"fixture:{fixture}", Options((revision,), transport, only=only))
    result = asyncio.run(run_source(ServerSource(plan), None, cite_all=True))
    record = next((r for r in result.output.records if r.probe == probe.id), None)
    if record is None:
        return None
    details = (f.detail for f in of_result(result).findings if record in f.records)
    flags = [f"--revision {revision} --transport {transport}", *(f"--only {id_}" for id_ in only)]
    command = f"mcpprobe run {' '.join(flags)} fixture:{fixture}"
    return Example(label, record, result.exchanges[revision, probe.id], next(details, ""), command)
